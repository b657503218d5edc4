import pytest

from jaxpta import InputError
from jaxpta.files import atomic


def test_a_failed_write_leaves_the_old_files_and_no_litter(tmp_path):
    paths = [tmp_path / "a", tmp_path / "b"]
    paths[0].write_text("old")
    with pytest.raises(RuntimeError), atomic(paths, overwrite=True) as drafts:
        drafts[0].write_text("new")
        raise RuntimeError
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


def test_a_file_that_appears_during_the_write_is_kept(tmp_path):
    path = tmp_path / "a"
    with pytest.raises(InputError, match="--overwrite"), atomic([path], False) as (draft,):
        draft.write_text("ours")
        path.write_text("theirs")
    assert path.read_text() == "theirs"


def test_a_file_in_place_of_the_folder_is_named(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(InputError, match="taken is not a writable folder"):
        atomic([tmp_path / "taken" / "deeper" / "a"], False).__enter__()
