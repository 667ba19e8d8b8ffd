"""The context model: which element fills a site, given the rest of the compound?"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from atomvec.chemistry.compositions import Compositions
from atomvec.core.environments import CompoundLearner, find_common_symbols
from atomvec.core.model_free import fix_signs
from atomvec.core.training import resolve_schedule, run_epochs
from atomvec.estimators import check_dimensions
from atomvec.toolkit.embeddings import context_inference as inference
from atomvec.vectors.table import AtomVectors

try:
    import torch
    from torch import Tensor, nn
except ImportError:
    raise ImportError(
        'The context model needs PyTorch. Install the torch extra: pip install ".[torch]" '
        "in your copy of atomvec."
    ) from None

_WIDTH, _EMBEDDING_WIDTH, _TOKEN_WIDTH = 160, 20, 128


def compute_principal_vectors(
    symbols: list[str], weights: NDArray, n_components: int
) -> AtomVectors:
    """Atom vectors from a layer that has a row for each symbol: its principal components."""
    axes, lengths, _ = np.linalg.svd(weights - weights.mean(axis=0), full_matrices=False)
    return AtomVectors(symbols, (fix_signs(axes) * lengths)[:, :n_components])


class ContextModule(nn.Module):
    """A gated layer over each other atom and its count, a sum, and a residual network."""

    def __init__(self, symbol_count: int) -> None:
        super().__init__()
        self.embedding = nn.Parameter(torch.randn(symbol_count, _EMBEDDING_WIDTH))
        self.by_counts = nn.Parameter(0.1 * torch.randn(inference.COUNT_LIMIT**2, 2 * _TOKEN_WIDTH))
        self.by_size = nn.Parameter(0.1 * torch.randn(inference.MAX_SIZE + 1, _WIDTH))
        self.from_atom = nn.Linear(_EMBEDDING_WIDTH, 2 * _TOKEN_WIDTH)
        self.from_ratios = nn.Linear(2 * inference.FOURIER_FEATURE_COUNT + 1, 2 * _TOKEN_WIDTH)
        self.from_sum = nn.Linear(_TOKEN_WIDTH + _EMBEDDING_WIDTH, _WIDTH)
        self.from_site = nn.Linear(inference.FOURIER_FEATURE_COUNT, _WIDTH)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(_WIDTH),
                nn.Linear(_WIDTH, 2 * _WIDTH),
                nn.GLU(),
                nn.Linear(_WIDTH, _WIDTH),
            )
            for _ in range(inference.DEPTH)
        )
        self.norm, self.scores = nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, symbol_count)

    def forward(self, pairs: inference.PairBatch) -> Tensor:
        """Each symbol's logit of being the target, of shape (n_pairs, n_symbols)."""
        arrays = pairs.pair_indices, pairs.context_codes, *inference.encode_counts(pairs)
        pair_indices, context_codes, *count_features = map(torch.from_numpy, arrays)
        count_indices, ratios, multiples, site_features, sizes = count_features
        values, gates = (
            self.from_atom(self.embedding).index_select(0, context_codes)
            + self.by_counts.index_select(0, count_indices)
            + self.from_ratios(ratios)
        ).chunk(2, dim=1)
        # Summed over the atoms, this part can represent the charge that the site has to balance.
        linear = self.embedding.index_select(0, context_codes) * multiples
        tokens = torch.cat([values * nn.functional.silu(gates), linear], dim=1)
        sums = torch.zeros(len(sizes), tokens.shape[1]).index_add(0, pair_indices, tokens)
        state = self.from_sum(sums) + self.from_site(site_features)
        state = state + self.by_size.index_select(0, sizes)
        for block in self.blocks:
            state = state + block(state)
        logits, excluded = self.scores(self.norm(state)), torch.tensor(inference.EXCLUDED_LOGIT)
        return logits.index_put((pair_indices, context_codes), excluded)


@dataclass(eq=False, repr=False)
class ContextAtom2Vec(CompoundLearner):
    """Learn to fill an open site, and take atom vectors from the network that does it.

    It needs the torch extra. Each composition is used once, however often it is listed.

    Parameters
    ----------
    n_components : int
        The number of dimensions of `vectors_`.
    min_symbols, max_symbols, min_frequency, groups
        As in `Atom2Vec`, but by default brackets are expanded and nothing is cut.
    learning_rate, weight_decay : float
    batch_size : int, optional
        By default 512, or fewer on a small corpus.
    epochs : int, optional
        By default 20, or more on a small corpus.
    random_state : int, optional
    verbose : bool
        Show a progress bar on a terminal.

    Attributes
    ----------
    vectors_ : AtomVectors
        The principal components of the weights with which the network scores each element.
    classes_ : array of str
        The symbols, in the order of `predict_proba`'s columns.
    loss_curve_ : list of float
    n_compounds_ : int
    """

    n_components: int = 20
    min_symbols: int = 2
    max_symbols: int | None = None
    min_frequency: float = 0
    groups: bool = False
    learning_rate: float = 0.01
    weight_decay: float = 0.2
    batch_size: int | None = None
    epochs: int | None = None
    random_state: int | None = 0
    verbose: bool = True

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Train on the formulas `X`. A composition's weight is the mean of its rows' weights."""
        compounds, weights = self._select_compounds(X, sample_weight, min_size=2)
        self.n_compounds_, keys = len(compounds), compounds.hash_compositions()
        _, first_rows, indices, row_counts = np.unique(keys, True, True, True)
        rows = np.sort(first_rows)
        mean_weights = np.bincount(indices, weights) / row_counts
        compounds, weights = compounds.take(rows), mean_weights[indices[rows]]
        symbols = find_common_symbols(compounds, 0)
        check_dimensions(self.n_components, len(symbols))
        rng = check_random_state(self.random_state)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(rng.randint(2**31))
            module = ContextModule(len(symbols))
        self.loss_curve_ = self._train_module(module, compounds, weights, rng)
        self.network_ = inference.ContextNetwork(symbols, module.state_dict())

        scores = self.network_.weights["scores.weight"].astype(float)
        self.vectors_ = compute_principal_vectors(symbols, scores, self.n_components)
        self.classes_ = np.array(symbols)
        return self

    def predict_proba(self, X: Any) -> NDArray:
        """For formulas such as ``CsPbX3``, each element's probability of being X."""
        check_is_fitted(self, "classes_")
        return self.network_.predict_open_site(X)

    def _train_module(
        self,
        module: ContextModule,
        compounds: Compositions,
        compound_weights: NDArray,
        rng: np.random.RandomState,
    ) -> list[float]:
        pairs = inference.PairIndex(compounds, find_common_symbols(compounds, 0))
        # A few chemical systems have been searched exhaustively, and should not dominate.
        _, system_indices, system_sizes = np.unique(compounds.hash_systems(), False, True, True)
        scales = (compound_weights * system_sizes[system_indices] ** -0.25)[compounds.rows]
        weights = torch.tensor(scales / scales.mean(), dtype=torch.float32)

        options: Any = {"betas": (0.9, 0.98), "weight_decay": self.weight_decay, "fused": True}
        optimizer = torch.optim.AdamW(module.parameters(), self.learning_rate, **options)

        def take_step(batch: NDArray, step: int, rate_factor: float) -> float:
            examples = pairs.get_batch(batch)
            targets = torch.from_numpy(examples.targets)
            losses = nn.functional.cross_entropy(module(examples), targets, reduction="none")
            loss = (losses * weights[batch]).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.param_groups[0]["lr"] = self.learning_rate * rate_factor
            optimizer.step()
            return loss.item()

        schedule = resolve_schedule(len(pairs), self.epochs, self.batch_size, (20, 512))
        thread_count = torch.get_num_threads()
        torch.set_num_threads(1)  # on small matrices, each step waits for the slowest thread
        try:
            return run_epochs(take_step, len(pairs), *schedule, rng, self.verbose)
        finally:
            torch.set_num_threads(thread_count)
