import pytest

IDENTITY = {"input": [1]}


@pytest.mark.parametrize("name", ["leaky_relu", "LeakyReLU", "leaky-relu", "LEAKY_RELU"])
def test_case_and_separators_do_not_matter_in_a_type(service, name):
    reply = service.ask("activations/evaluate", activation=name, **IDENTITY)

    assert reply["spec"] == {"activation": {"type": "leaky_relu", "negative_slope": 0.01}}


@pytest.mark.parametrize(
    ("schedule", "pointer", "words"),
    [
        ("cosin", "/schedule", "Did you mean 'cosine'"),
        ({"type": "CosineAnnealingLR"}, "/schedule/type", "Did you mean 'cosine'?"),
        ({"type": "cosine", "t_max": 3}, "/schedule/t_max", "Did you mean 'T_max'?"),
        ("step", "/schedule/step_size", "required"),
        ({"gamma": 1}, "/schedule/type", "needs a `type`"),
        ({"type": "step", "step_size": "2"}, "/schedule/step_size", "integer"),
        ({"type": "step", "step_size": True}, "/schedule/step_size", "true"),
        ({"type": "step", "step_size": 10**30}, "/schedule/step_size", "less than"),
        ({"type": "cosine", "a/b": 1}, "/schedule/a~1b", "unknown field"),
        (["cosine"], "/schedule", "as a name or as"),
    ],
)
def test_a_wrong_spec_is_pointed_at(service, schedule, pointer, words):
    found, detail = service.refusal("schedules/simulate", schedule=schedule, lr=1, steps=2)

    assert found == pointer
    assert words in detail


def test_a_whole_number_may_be_written_as_a_float(service):
    assert len(service.ask("schedules/simulate", schedule="constant", lr=1, steps=1e2)["lr"]) == 100


def test_an_unknown_field_of_a_request_gets_a_suggestion(service):
    pointer, detail = service.refusal("activations/evaluate", activation="relu", inputs=[1])

    assert pointer == "/inputs"
    assert "Did you mean 'input'" in detail
