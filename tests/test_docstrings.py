import doctest
import inspect
import re
from functools import cached_property

import pytest

import automl
import benchmarks
import game

PACKAGES = (automl, game, benchmarks)
EXPORTS = [getattr(package, name) for package in PACKAGES for name in package.__all__]
ESTIMATORS = [each for each in EXPORTS if hasattr(each, "get_params")]


def function_of(member):
    return member.func if isinstance(member, cached_property) else getattr(member, "fget", member)


def public():
    """Each export, and each method and property that it has from our own code, by qualified name."""
    found = list(EXPORTS)
    for cls in filter(inspect.isclass, EXPORTS):
        members = [function_of(value) for name, value in inspect.getmembers(cls) if not name.startswith("_")]
        found += [each for each in members if inspect.isfunction(each) and each.__name__ in dir(cls)]
    ours = [package.__name__ for package in PACKAGES]
    return {each.__qualname__: each for each in found if each.__module__.split(".")[0] in ours}


def entries(each, title):
    """The first lines of a numpydoc section's entries that have a description, without their types."""
    section = re.search(rf"^{title}\n-+\n((?:.+\n)+)", inspect.cleandoc(each.__doc__) + "\n", re.M)
    return re.findall(r"^\**(\S.*?)(?: : .+)?\n    \S", section[1], re.M) if section else []


PUBLIC = public()
# Each public class or function needs an example. A member needs none, but one that it has must run.
WITH_EXAMPLES = {
    name: each for name, each in PUBLIC.items() if each in EXPORTS or ">>>" in (each.__doc__ or "")
}
for_each_public = pytest.mark.parametrize("each", PUBLIC.values(), ids=PUBLIC)


@for_each_public
def test_a_docstring_explains_every_argument_and_the_result(each):
    assert each.__doc__ and each.__doc__.splitlines()[0].endswith(".")
    is_warning = inspect.isclass(each) and issubclass(each, Warning)
    signature = inspect.Signature() if is_warning else inspect.signature(each)
    arguments = [name for name in signature.parameters if name != "self" and not name.startswith("_")]
    assert entries(each, "Parameters") == arguments
    # A property's first line says what it is.
    is_property = any(function_of(v) is each is not v for cls in EXPORTS for _, v in inspect.getmembers(cls))
    if inspect.isfunction(each) and not is_property and signature.return_annotation is not None:
        assert entries(each, "Returns") or entries(each, "Yields")


@pytest.mark.filterwarnings("error::automl.AutoMLWarning")
@pytest.mark.parametrize("each", WITH_EXAMPLES.values(), ids=WITH_EXAMPLES)
def test_a_docstring_has_an_example_that_runs(each, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(each.__doc__, {"__name__": __name__}, each.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example)
    assert "Examples\n" in each.__doc__ and attempted and not failed


@pytest.mark.filterwarnings("ignore::automl.AutoMLWarning")
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_an_estimators_docstring_has_the_true_defaults_and_every_fitted_attribute(kind):
    for name, default in kind().get_params().items():
        heading = re.search(rf"^{name} : .*", inspect.getdoc(kind), re.M)[0]
        assert default is None or heading.endswith(f"default={default!r}".replace("'", '"'))
    quick = {"template": "GLM", "n_jobs": 1} | (
        {"max_trials": 1, "cv": 2} if "cv" in kind().get_params() else {}
    )
    model = kind(**(quick if "template" in kind().get_params() else {})).fit(
        [[x / 2] for x in range(40)], [0, 0, 1] * 7 + [1] * 19
    )
    fitted = {name for name in dir(model) if re.fullmatch("[a-z].*_", name)}
    assert fitted and fitted <= set(entries(kind, "Attributes"))
