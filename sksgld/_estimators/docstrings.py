"""The parts that the two estimators' docstrings share."""

import inspect
from textwrap import dedent
from typing import TypeVar

_Class = TypeVar("_Class", bound=type)

_PARTS = {
    "model_parameters": """
    hidden_layer_sizes : "auto" or tuple of int, default="auto"
        The units in each hidden layer; `()` is a linear model. "auto" is three layers of 24 (of
        48 from 8 classes or targets and 1,000 rows), or one of 8 for a Metropolis sampler.
    activation : {"silu", "relu", "tanh", "logistic"}, default="silu"
        The activation of the hidden layers.
    sampler : str or object from `sksgld.samplers`, default="auto"
        "sghmc" (which "auto" is), "sgld", "langevin", "random_walk" or "parallel_tempering".
    step_size : "auto" or float, default="auto"
        η in θ ← θ - η∇U + √(2η) ξ, in the sampler's preconditioned coordinates. "auto" tunes it
        during burn-in; a number is used as given.
    schedule : str or callable, default="constant"
        A factor on the step size: "constant", "polynomial", "cosine", "cyclical", or a function
        `(step, n_steps) -> factor`.
    n_steps : "auto" or int, default="auto"
        Steps for each chain, burn-in included. "auto" grows with the number of rows.
    burn_in : float or int, default=0.5
        The fraction or the number of steps before the first draw.
    thin : "auto" or int, default="auto"
        Keep every `thin`-th step after burn-in. "auto" keeps about 200 draws in all.
    n_chains : "auto" or int, default="auto"
        Independent chains, stepped together. "auto" is 4. It is 6 on under 4,000 rows (5 with many
        columns), with the default network, prior and sampler and no `max_time`; and 16 if an
        unshrunk column was given to whole clusters. A GPU doubles the 4 and the 6.
    batch_size : "auto" or int, default="auto"
        Rows in a step. "auto" grows with the rows up to 1,536, or to 4,096 with many levels; for
        SGHMC with hidden layers, it is at most half the rows. Metropolis samplers use all rows.
        On a GPU it goes on growing to 16,384, and the steps are fewer and longer.
    prior_scale : "auto", "per_unit" or float, default="auto"
        A number is the prior standard deviation of every weight and bias. "auto" learns one for
        each input and layer; "per_unit" also one for each hidden unit, so that the posterior
        switches off those that it does not need.
    """,
    "run_parameters": """
    categorical_features : "from_dtype" or list of str, int or bool, default="from_dtype"
        The columns whose numbers are codes of categories: those with a category dtype, or else
        those of these names, of these numbers or in this mask. Strings need no mention.
    text_features : "auto", None or list of str, int or bool, default="auto"
        The names, numbers or mask of the columns that hold free text, lists of tags or keys.
        "auto" finds them, reads the words of categories whose levels are phrases, and leaves out
        row numbers that are named as an index or an ID. With a list or None, all other columns of
        strings are plain categories.
    unshrunk_features : list of str, int or bool, default=None
        The names, numbers or mask of columns whose effect is to be measured, such as a treatment.
        Their linear term has a wide prior, and what the other columns predict of them becomes an
        input, so that shrinking those columns does not bias the effect. Clusters are found
        among the categories, and a column that fixes an unshrunk one is refused.
    monotonic_cst : dict or array-like of shape (n_features,), default=None
        1 for a column that the prediction may only rise with, -1 for one that it may only fall
        with, and 0 for a free one. A dict takes names or numbers. It holds in every draw and beyond
        the training range, for the mean and the quantiles of every target, or for the probability
        of the second of two classes. Such a column holds numbers, booleans, durations or an
        ordered category.
    time : "auto", str, int or None, default="auto"
        The name or number of the column along which rows are forecast: dates, durations or any
        ordered numbers. "auto" finds a column of dates or of whole years, and of several the
        latest. A backtest in `fit` then measures how errors grow beyond the training times, and
        how rows share them. With None, or without such a column, there is no backtest.
    weighting : {"auto", "frequency", "relative", "copies"}, default="auto"
        How much evidence `sample_weight` and repeated rows are. With "frequency", a weight of 2 or
        a row listed twice is two observations. With "relative", equal rows are merged and only the
        ratios of their weights count. "auto" is that too, unless the columns are so few and coarse
        that rows repeat by chance; then repeats and whole-number counts are observations.
        "copies" is "relative", and also predicts a row that has the X of a training row from that
        row's y, which must be a class or lie on a lattice. The model then holds its training y.
    standardize : bool, default=True
        Whether to scale the data inside; results are always in the original units. With hidden
        layers and learned prior scales, the scaling is robust, and a number gets learned curves.
    module : callable or None, default=None
        `(n_inputs, n_outputs) -> torch.nn.Module`, in place of the MLP; `hidden_layer_sizes` and
        `activation` are then unused. Dropout is switched off, and batch norm is refused.
    device : str, default="cpu"
        Where to sample: "cpu", "cuda", "cuda:N", or "auto" for CUDA where there is one. A `module`
        that was fitted on a GPU predicts on it too, where it is present.
    backend : {"auto", "fused", "torch"}, default="auto"
        What samples and predicts. "fused" is compiled float32 kernels for the built-in MLP on the
        CPU, and is refused where they do not apply. "torch" serves every model, and predicts in
        float64, by NumPy. "auto" is "fused" wherever it applies. It may be changed after `fit`.
    max_time : float or None, default=None
        Seconds after which `fit` ends; the burn-in shrinks to suit. Loading or compiling kernels
        does not count. The result depends on the machine's speed as well as on `random_state`.
    target_ess : float or None, default=None
        Stop once the median effective sample size of the predictions reaches this. With
        `n_steps="auto"`, sampling may go on up to 8 times longer to get there.
    warm_start : bool, default=False
        Whether `fit` continues the last fit's chains: on the same data by adding `n_steps` steps
        of draws. On other data, which must be all the rows and not only the new ones, it samples
        what a fresh fit would, from the old weights if the run is short and the inputs the same.
    n_jobs : int or None, default=None
        Groups of chains to run through joblib. None runs all chains in this process.
    verbose : int, default=0
        1 shows a progress bar.
    random_state : int, RandomState or None, default=None
        The seed. With `n_jobs`, `device` and `backend`, it determines the result.
    """,
    "attributes": """
    diagnostics_ : Diagnostics
        How well the chains sampled, and whether the model suits the training rows. Print it.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's share of the squared change in the predictions when its cells are swapped
        between training rows. Not with a `module`.
    hidden_layer_sizes_, sampler_, step_size_, batch_size_, weighting_, time_, device_, backend_
        What these arguments came to.
    n_steps_, burn_in_, thin_, n_chains_, n_draws_ : int
        The steps of each chain, the chains that were kept, and the draws of each.
    acceptance_rate_ : float or None
        The share of proposals accepted after burn-in, for a Metropolis sampler.
    n_active_units_ : ndarray of shape (n_chains, n_draws, n_layers)
        The hidden units in use, with `prior_scale="per_unit"`.
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had any.
    """,
}


def with_shared_docs(kind: _Class) -> _Class:
    """Replace each line `{name}` of a class's docstring by the part of that name."""
    if kind.__doc__:  # Python's -OO drops docstrings.
        kind.__doc__ = inspect.cleandoc(kind.__doc__)
        for name, text in _PARTS.items():
            kind.__doc__ = kind.__doc__.replace(f"{{{name}}}", dedent(text).strip())
    return kind
