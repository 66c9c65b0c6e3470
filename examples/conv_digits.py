"""A small convolutional network on scikit-learn's digits, sampled by `sksgld.torch`."""

import sys

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from sksgld.torch import collect_posterior_samples, predict_with_samples_uq

images, labels = load_digits(return_X_y=True)
images = torch.tensor(images / 8 - 0.6, dtype=torch.float32).view(-1, 1, 8, 8)
X, X_test, y, y_test = train_test_split(images, torch.tensor(labels), random_state=0)

torch.manual_seed(0)
net = nn.Sequential(
    nn.Conv2d(1, 8, 3, padding=1),
    nn.ReLU(),
    nn.Conv2d(8, 16, 3, stride=2, padding=1),
    nn.ReLU(),
    nn.Flatten(),
    nn.Linear(16 * 4 * 4, 10),
)
loader = DataLoader(TensorDataset(X, y), batch_size=128, shuffle=True)
n_steps = 400 if "--quick" in sys.argv else 4000
samples = collect_posterior_samples(
    net, loader, n_steps, lr=0.05 / len(X), weight_decay=10.0, burn_in=0.5, thin=20, seed=0
)

uq = predict_with_samples_uq(net, samples, X_test)
transposed = predict_with_samples_uq(net, samples, X_test.mT)
print(f"Accuracy {(uq.probs.argmax(1) == y_test).float().mean():.1%} from {len(samples)} draws")
print(f"Mutual information {uq.mutual_information.mean():.2f} on digits,", end=" ")
print(f"{transposed.mutual_information.mean():.2f} on transposed ones")
