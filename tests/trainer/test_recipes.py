import re
from pathlib import Path

import numpy as np
import pytest

from kinesight.errors import UsageError
from kinesight.presets import PRESETS, Preset
from kinesight_trainer.recipe import PaperNetwork, Recipe
from kinesight_trainer.recipe_files import read_recipe

DOCS = Path(__file__).resolve().parents[2] / "docs"
R3D = 'name = "torchvision", weights = { repository = "r3d_18", revision = "DEFAULT" }, frames = 16'


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, preset=None, **flags):
        (tmp_path / "r.toml").write_bytes(text.encode())
        return read_recipe(preset, tmp_path / "r.toml", **flags)

    return write_and_read


def test_a_file_changes_only_what_it_names_and_flags_win(read):
    text = "\ufeffalpha = 3\r\nseed = 4\r\nnetwork.sketch_size = 1024\r\nbackbone.frames = 8\r\n"
    recipe = read(text, "paper", alpha=0.5, seed=None)
    assert (recipe.alpha, recipe.seed, recipe.network) == (0.5, 4, PaperNetwork(sketch_size=1024))
    assert recipe.preset.backbone == PRESETS["paper"].backbone.model_copy(update={"frames": 8})
    assert recipe.preset.teachers == PRESETS["paper"].teachers
    assert read("") == read_recipe() == Recipe()
    assert read('preset = "paper"') == read_recipe("paper")


def test_paths_start_at_the_recipe_and_changed_files_change_the_key(read, tmp_path):
    (tmp_path / "i3d").mkdir()
    text = 'backbone = { name = "files", folder = "i3d", width = 4 }'
    np.save(tmp_path / "i3d" / "a.npy", np.zeros((2, 4)))
    before = read(text).preset
    np.save(tmp_path / "i3d" / "a.npy", np.zeros((3, 4)))
    assert before.backbone.folder == tmp_path / "i3d"
    assert before.backbone.key != read(text).preset.backbone.key
    assert Preset.model_validate(before.model_dump(mode="json")) == before


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("alpah = 1", "at alpah: there is no such setting"),
        ("alpha = ", "not TOML"),
        ("alpha = nan", "at alpha"),
        ('preset = "fast"', '--preset says "balanced"'),
        ("network.sketch_size = 512", "network.ridge.sketch_size: there is no such"),
        ('network = { name = "pyramid", levels = 6 }', "needs 32 frames"),
        ('network = { name = "pyramid", levels = 7 }', "less than or equal to 6"),
        ('network = { name = "paper", epochs = 5 }', "equal_epochs"),
        (f'network.name = "pyramid"\nbackbone = {{ {R3D} }}', "a vector for each frame"),
        (f'backbone = {{ {R3D}, view = "motion" }}', "centre"),
        (f'fused = [{{ {R3D}, input = "flow", person = {{}} }}]', "person in flow"),
        ("backbone.size_wh = [160, 160]", "224 by 224"),
        ('backbone = { name = "files", folder = "absent", width = 4 }', "not a folder with .npy"),
        ("descriptors.singular_vectors = 6", "less than or equal to 5"),
        ("teachers = [{ frames_per_second = 2 }]", "at teachers.1: it needs a name"),
        ('teachers = [{ name = "pose" }]', "teachers.1.pose.weights"),
    ],
)
def test_what_cannot_work_is_refused_with_the_place_and_the_reason(read, text, reason):
    with pytest.raises(UsageError, match=re.escape(reason)) as raised:
        read(text, "balanced")
    assert "r.toml" in str(raised.value)


def test_the_manuals_recipes_can_be_read(read, tmp_path):
    (tmp_path / "features").mkdir()
    np.save(tmp_path / "features" / "a.npy", np.zeros(1024))
    examples = re.findall(r"```toml\n(.*?)```", (DOCS / "recipes.md").read_text(), re.DOTALL)
    assert len({read(text) for text in examples}) == len(examples) > 3
