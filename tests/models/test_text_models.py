import importlib.util
import shutil

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from orbis_ray.data.images.decode import Geometry
from orbis_ray.data.packed.pixels import source_for
from orbis_ray.data.packed.sources import Source
from orbis_ray.data.packed.tensors import open_source
from orbis_ray.data.packed.texts import Texts
from orbis_ray.errors import InputError, StageError
from orbis_ray.models.hf_backbone import HfBackbone, HfSettings, located
from orbis_ray.models.shape import InputShape
from orbis_ray.models.text_encoder import batches_of_one_shape
from orbis_ray.models.weights import PretrainedWeights
from orbis_ray.store.entries import Store
from tests.text_models import WORDS, tiny_bert

RNG = np.random.default_rng(0)
FIRST, SECOND = ([" ".join(RNG.choice(WORDS, count)) for count in RNG.integers(1, most, 40)] for most in (80, 9))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    tiny_bert(folder := tmp_path_factory.mktemp("bert"))
    return folder


def backbone_in(folder):
    return HfBackbone(HfSettings(), f"hf:{folder}")


def tokens_of(texts, backbone, out):
    store, source = Store(str(out)), source_for(texts, Geometry(8), backbone)
    for stage in reversed(source.stages):
        store.put(stage.ref, {}, stage.run(store, None))
    restored = Source.from_layout(source.layout(), None)
    return open_source(restored, store, torch.device("cpu")).gather(np.arange(len(texts)))


@pytest.mark.parametrize("second", [None, SECOND])
def test_features_are_the_mean_of_the_states_that_transformers_gives_each_text_alone(folder, tmp_path, second):
    texts, backbone = Texts(FIRST, second, FIRST), backbone_in(folder)
    encoder = backbone.build(0).eval()
    encoder.load_state_dict(backbone.pretrained(0)[0].state_dict())
    shapes = []
    encoder.transformer.register_forward_hook(lambda module, given, output: shapes.append(output[0].shape[:2]))
    tokens = tokens_of(texts, backbone, tmp_path)
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder).eval()
    alone = [model(**tokenizer(*row, truncation=True, max_length=64, return_tensors="pt")) for row in texts.rows()]
    torch.testing.assert_close(encoder(tokens), torch.cat([each.last_hidden_state.mean(1) for each in alone]))
    assert sum(shape.numel() for shape in shapes) < 1.3 * (tokens[:, 0] >= 0).sum()


def test_a_frozen_vector_does_not_depend_on_the_other_texts(folder, tmp_path):
    backbone = backbone_in(folder)
    encoder, tokens = backbone.pretrained(0)[0].eval(), tokens_of(Texts(FIRST, None, FIRST), backbone, tmp_path)

    def embedded(tokens):
        vectors = torch.zeros(len(tokens), 16)
        for rows in batches_of_one_shape(tokens.numpy()):
            vectors[rows] = encoder(tokens[rows])
        return vectors

    assert torch.equal(embedded(tokens)[5::7], embedded(tokens[5::7]))


def test_the_key_holds_the_files_and_not_their_place(folder, tmp_path):
    moved = backbone_in(shutil.copytree(folder, tmp_path / "moved"))
    assert PretrainedWeights(moved, 224).ref == PretrainedWeights(backbone_in(folder), 32).ref
    tiny_bert(tmp_path / "moved", seed=1)
    assert PretrainedWeights(backbone_in(tmp_path / "moved"), 0).ref != PretrainedWeights(moved, 0).ref
    with pytest.raises(StageError, match="changed during the sweep"):
        moved.pretrained(0)


def test_the_cost_is_the_models_own(folder):
    cost = backbone_in(folder).cost(InputShape("text", 32))
    assert cost.flops == 2 * 32 * (4 * 16 * 16 + 2 * 16 * 32 + 2 * 32 * 16)
    assert cost.parameters == sum(each.numel() for each in backbone_in(folder).build(0).parameters())


def test_a_folder_is_found_from_the_sweep_file(folder):
    def absolute(path):
        return str(folder.parent / path)

    assert located(f"hf:{folder.name}", absolute) == f"hf:{folder}"
    assert located("hf:owner/model", absolute) == "hf:owner/model"


def test_errors_name_their_cause(folder, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="not a saved Transformers model"):
        backbone_in(tmp_path)
    assert "takes texts, and this data holds images" in backbone_in(folder).refusal("image")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"orbis_ray\[text\]"):
        backbone_in(folder)


def test_a_pair_is_not_its_texts_joined():
    digests = [Texts([first], second and [second], ["row"]).digest for first, second in [("ab", None), ("a", "b")]]
    assert len({*digests, Texts([""], ["ab"], ["row"]).digest}) == 3
