"""Layers for sequences, which are [batch, steps, features]."""

from typing import ClassVar, Literal, Self

from pydantic import model_validator

from schemas.base import (
    Count,
    Index,
    Number,
    Positive,
    Share,
    Size,
    invalid,
)
from schemas.layers.basic import LayerSpec
from schemas.specs import Guide


class EmbeddingLayer(LayerSpec):
    """Looks up a row of `weight` for each index."""

    guide = Guide(
        formula="y = W_x",
        derivative=r"\partial_{W_v} = \sum_{t :\ x_t = v} g_t",
        use="To turn tokens or categories into vectors.",
        pitfalls=[
            "A row that never comes up in training stays random.",
            "`max_norm` rewrites the weights during the forward pass.",
        ],
        example={"num_embeddings": 100, "embedding_dim": 16},
        request={"input_shape": [2, 8]},
    )
    torch_name = "Embedding"
    type: Literal["embedding"] = "embedding"
    num_embeddings: Count | None = None
    """A job's network may leave this out."""
    embedding_dim: Count
    padding_idx: Index | None = None
    max_norm: Positive | None = None
    norm_type: Number = 2.0
    scale_grad_by_freq: bool = False


class PositionalEmbeddingLayer(LayerSpec):
    """Adds a learned vector to each step, by its position."""

    guide = Guide(
        formula="y_t = x_t + P_t",
        derivative=r"\partial_x = g,\quad \partial_{P_t} = \sum_{\text{batch}} g_t",
        use="Before attention, which otherwise ignores the order of its steps.",
        pitfalls=["It has nothing for positions past `max_length`."],
        example={"max_length": 32},
    )
    type: Literal["positional_embedding"] = "positional_embedding"
    max_length: Count
    embedding_dim: Count | None = None


class RecurrentSpec(LayerSpec):
    gates: ClassVar[int]

    input_size: Count | None = None
    hidden_size: Count
    num_layers: Count = 1
    bias: bool = True
    dropout: Share = 0.0
    bidirectional: bool = False
    output: Literal["all", "last"] = "all"
    """`last` gives the top layer's final state, directions joined, skipping an earlier embedding's `padding_idx`."""


class RnnLayer(RecurrentSpec):
    """A state that passes through one linear map and one nonlinearity at each step."""

    guide = Guide(
        formula=r"h_t = \tanh(W_{ih} x_t + b_{ih} + W_{hh} h_{t-1} + b_{hh})",
        derivative=r"\frac{\partial h_t}{\partial h_{t-1}} = \operatorname{diag}(1 - h_t^2)\,W_{hh}",
        use="For short sequences, and for learning how recurrence works.",
        pitfalls=[
            "The gradient passes through the same matrix at each step, so over tens of steps it fades or explodes."
        ],
        example={"hidden_size": 32},
    )
    torch_name, gates = "RNN", 1
    type: Literal["rnn"] = "rnn"
    nonlinearity: Literal["tanh", "relu"] = "tanh"


class LstmLayer(RecurrentSpec):
    """A recurrent layer with a memory cell, and gates that write, keep and read it."""

    guide = Guide(
        formula=r"c_t = f_t \odot c_{t-1} + i_t \odot g_t,\quad h_t = o_t \odot \tanh c_t",
        derivative=r"\frac{\partial c_t}{\partial c_{t-1}} = \operatorname{diag}(f_t) + \text{terms through the gates}",
        use="For sequences with longer dependencies, when there is too little data for a transformer.",
        pitfalls=[
            "Gradients can still explode, so clip them.",
            "A bidirectional one sees the future, and can't generate.",
            "torch keeps two bias vectors, so it counts more parameters than textbooks do.",
        ],
        example={"hidden_size": 32},
    )
    torch_name, gates = "LSTM", 4
    type: Literal["lstm"] = "lstm"
    proj_size: Size = 0
    """Above 0, the output and `h` are projected down to this size."""

    @model_validator(mode="after")
    def _projects_down(self) -> Self:
        if self.proj_size >= self.hidden_size:
            raise invalid(f"{self.proj_size} must be below `hidden_size`, {self.hidden_size}; 0 is none", "proj_size")
        return self


class GruLayer(RecurrentSpec):
    """A recurrent layer whose gates decide how much of the state to replace."""

    guide = Guide(
        formula=r"h_t = (1 - z_t) \odot n_t + z_t \odot h_{t-1}",
        derivative=r"\frac{\partial h_t}{\partial h_{t-1}} = \operatorname{diag}(z_t) + \text{terms through the gates}",
        use="In place of an LSTM, with three quarters of its weights and often the same results.",
        pitfalls=["torch applies the reset gate after the matrix product, unlike the original paper."],
        example={"hidden_size": 32},
    )
    torch_name, gates = "GRU", 3
    type: Literal["gru"] = "gru"


class MultiheadAttentionLayer(LayerSpec):
    """Self-attention: each step takes a weighted mean of all steps, with weights that depend on their content."""

    guide = Guide(
        formula=r"\operatorname{concat}_h \left(\operatorname{softmax}\left(\frac{Q_h K_h^\top}{\sqrt{d_h}}\right)"
        r" V_h\right) W_O",
        derivative=r"\partial_V = A^\top g_h \text{, for a head with the weights } A \text{ and the gradient } g_h",
        use="To let any step read any other directly.",
        pitfalls=[
            "Its cost grows with the square of the length.",
            "Without `is_causal`, a language model sees the token that it should predict.",
            "Without a positional embedding it has little sense of order.",
        ],
        example={"num_heads": 4, "is_causal": True},
    )
    torch_name = "MultiheadAttention"
    type: Literal["multihead_attention"] = "multihead_attention"
    embed_dim: Count | None = None
    num_heads: Count
    dropout: Share = 0.0
    bias: bool = True
    add_bias_kv: bool = False
    add_zero_attn: bool = False
    is_causal: bool = False
    """Hides later steps from each step."""
