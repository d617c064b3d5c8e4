"""The trainers that a user would pick instead, as their own manuals use them.

Each takes a network, rows that are already scaled and in memory, and a batch size. It gives a call that trains one
epoch with Adam at its default rate, and returns that epoch's mean loss.
"""

import logging
import warnings

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def data_loader_loop(network, x, y, batch_size, device):
    loader, optimizer = (
        DataLoader(TensorDataset(x, y), batch_size, shuffle=True),
        torch.optim.Adam(network.parameters()),
    )
    network.to(device)

    def epoch():
        total = 0.0
        for inputs, targets in loader:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(network(inputs.to(device)), targets.to(device))
            loss.backward()
            optimizer.step()
            total += loss.item()
        return total / len(loader)

    return epoch


def lightning(network, x, y, batch_size, device):
    import lightning

    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    losses = []

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = network

        def training_step(self, batch):
            loss = nn.functional.cross_entropy(self.network(batch[0]), batch[1])
            losses.append(loss.detach())
            return loss

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    def epoch():
        trainer = lightning.Trainer(accelerator=device.partition(":")[0], devices=1, max_epochs=1, barebones=True)
        trainer.fit(Module(), DataLoader(TensorDataset(x, y), batch_size, shuffle=True))
        return torch.stack(losses).mean().item()

    return epoch


def skorch(network, x, y, batch_size, device):
    from skorch import NeuralNet

    options = {"lr": 1e-3, "batch_size": batch_size, "iterator_train__shuffle": True, "train_split": None}
    net = NeuralNet(network, nn.CrossEntropyLoss, torch.optim.Adam, max_epochs=1, device=device, verbose=0, **options)
    return lambda: net.fit(x, y).history[-1, "train_loss"]


def scikit_learn(network, x, y, batch_size, _device):
    """For perceptrons with ReLU only."""
    from sklearn.neural_network import MLPClassifier

    warnings.simplefilter("ignore")
    widths = [layer.out_features for layer in network if isinstance(layer, nn.Linear)][:-1]
    model = MLPClassifier(widths, alpha=0, batch_size=batch_size, max_iter=1, random_state=0)
    return lambda: model.fit(x.flatten(1).numpy(), y.numpy()).loss_
