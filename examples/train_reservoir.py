"""Train a small reservoir by gradient descent on NARMA-10, and compare it with the same one frozen on new data."""

import torch

import millpond
from millpond import ESNRegressor, Reservoir, analysis, datasets

WASHOUT = 30
X, y = datasets.narma(6000, random_state=0)
X_new, y_new = datasets.narma(3000, random_state=1)

# The frozen reservoir gets its fair chance: the search chooses its radius, scaling, leak and ridge.
frozen = ESNRegressor(Reservoir(20), washout=WASHOUT, feedback=False, soft_start=False).fit(X, y)

module = millpond.torch.to_module(frozen, trainable=True)
inputs, targets = (torch.tensor(rows).view(-1, 100, 1) for rows in (X, y))
optimiser = torch.optim.Adam(module.members[0].networks.parameters(), lr=0.01)
for _ in range(100):
    module.fit_readout(inputs, targets)  # Gradient descent would be slow at what the ridge solver does at once.
    optimiser.zero_grad()
    outputs, _ = module(inputs)
    torch.nn.functional.mse_loss(outputs[:, WASHOUT:], targets[:, WASHOUT:]).backward()
    optimiser.step()
trained = module.fit_readout(X, y).to_model()

before, after = (analysis.nrmse(y_new[WASHOUT:], model.predict(X_new)[WASHOUT:]) for model in (frozen, trained))
print(f"NRMSE on new data: {before:.3f} frozen, {after:.3f} trained")
assert after < before
