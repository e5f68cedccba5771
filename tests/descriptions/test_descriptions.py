import naive
import pytest
from cases import layer

from millpond import Choice, Deep, Patches, Range, Reservoir, Wide
from millpond.descriptions.recipe import conventional


def test_a_range_is_even_in_its_value_or_its_logarithm():
    assert [Range(1, 100).at(at) for at in (0, 0.5, 1)] == [1, 50.5, 100]
    assert [Range(1, 100, log=True).at(at) for at in (0, 0.5, 1)] == [1, 10, 100]


def test_a_choice_gives_each_option_an_equal_share():
    assert Choice(1, 2, 3) == Choice([1, 2, 3]) == Choice(range(1, 4))
    assert [Choice("a", "b").at(at) for at in (0, 0.49, 0.5, 1)] == ["a", "a", "b", "b"]


@pytest.mark.parametrize(
    ("make", "cause"), [(lambda: Range(2, 1), "high"), (lambda: Range(0, 1, log=True), "above 0"), (Choice, "at least")]
)
def test_an_empty_space_is_refused(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


def test_a_misspelt_option_is_an_error():
    with pytest.raises(TypeError, match="leaking_rate"):
        Reservoir(leaking_rate=0.5)


def test_a_groups_options_are_one_value_or_one_per_part():
    members = Deep(units=7, leak_rate=[0.9, 0.5, 0.2]).members()
    assert [(each.units, each.leak_rate) for each in members] == [(7, 0.9), (7, 0.5), (7, 0.2)]
    inner, plain = Wide([Deep(2), layer(5)], activation="sin").members()
    assert [each.activation for each in (*inner.members(), plain)] == ["sin"] * 3
    assert plain.units == 5


def test_conventional_values_fill_only_what_was_left_out():
    first, second = conventional(Deep([Reservoir(10, leak_rate=0.3), Reservoir()]), inputs=4).members()
    assert (first.units, first.leak_rate, first.spectral_radius, first.input_scaling) == (10, 0.3, 0.9, 0.5)
    assert (second.units, second.leak_rate) == (300, 1.0)


def test_a_patch_reads_its_halo():
    reads, owns = Patches(2, 1).windows((6,))
    assert reads.tolist() == [[5, 0, 1, 2], [1, 2, 3, 4], [3, 4, 5, 0]]
    assert owns.tolist() == [[0, 1], [2, 3], [4, 5]]


@pytest.mark.parametrize("periodic", [True, False, (False, True)])
@pytest.mark.parametrize("variables", [1, 3])
def test_windows_on_a_plane_equal_the_naive_ones(periodic, variables):
    reads, owns = Patches((2, 3), (1, 2), periodic=periodic, variables=variables).windows((4, 9, variables))
    expected = naive.windows((4, 9), (2, 3), (1, 2), periodic, variables)
    assert reads.tolist() == [[-1 if channel is None else channel for channel in read] for read, _ in expected]
    assert owns.tolist() == [own for _, own in expected]


@pytest.mark.parametrize(
    ("patches", "cause"),
    [
        (Patches(5, 0), r"these do: \[1, 2, 3, 4, 6, 12\]"),
        (Patches(4, 5), "at most 4"),
        (Patches(0, 0), "size"),
        (Patches(4, -1), "halo"),
        (Patches(2, 0, variables=5), "variables"),
        (Patches((2, 2), 0), "grid"),
        (Patches((2, 2), (1, 1, 1), grid=(2, 2, 3)), "size has 2 values"),
    ],
)
def test_patches_that_do_not_fit_say_why(patches, cause):
    with pytest.raises(ValueError, match=cause):
        patches.windows((12,))
