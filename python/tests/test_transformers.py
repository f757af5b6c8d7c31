import pytest
import torch
import transformers
from support import assert_same, flip_last_bit, penstock_command

import penstock
import penstock.transformers
from penstock import _reader

SMALL = {"vocab_size": 99, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
CONFIGS = {
    "tied": lambda: transformers.LlamaConfig(**SMALL, tie_word_embeddings=True),
    "experts": lambda: transformers.MixtralConfig(**SMALL, num_key_value_heads=2, num_local_experts=11),
}
Auto = transformers.AutoModelForCausalLM


def save(kind, folder, **options):
    torch.manual_seed(0)
    model = Auto.from_config(CONFIGS[kind]())
    model.generation_config.max_new_tokens = 17
    model.save_pretrained(folder, **options)
    return model


def logits(model):
    return model(torch.arange(9, device=model.device)[None]).logits


@pytest.fixture
def read(monkeypatch):
    """The names that Penstock has read."""
    names, take = [], _reader.Reader.take
    monkeypatch.setattr(_reader.Reader, "take", lambda self, ticket: names.append(ticket.entry.name) or take(self, ticket))
    return names


@pytest.mark.parametrize("kind", CONFIGS)
@pytest.mark.parametrize("options", [{}, {"dtype": torch.bfloat16, "variant": "v2"}])
def test_the_model_is_that_of_transformers(tmp_path, device, kind, options, read, caplog):
    save(kind, tmp_path, max_shard_size="30KB", variant=options.get("variant"))
    ours = penstock.transformers.from_pretrained(Auto, tmp_path, device_map=device, **options)
    assert sorted(read) == penstock.safe_open(tmp_path, variant=options.get("variant")).keys()
    read.clear()
    stock = Auto.from_pretrained(tmp_path, device_map=device, **options)
    assert not read and not [record for record in caplog.records if record.name == "penstock"]
    assert_same(ours.state_dict(), stock.state_dict())
    assert torch.equal(logits(ours), logits(stock))
    assert ours.generation_config == stock.generation_config and ours.generation_config.max_new_tokens == 17
    assert (ours.lm_head.weight is ours.model.embed_tokens.weight) == (kind == "tied")


def test_a_model_that_is_partly_on_the_disk(tmp_path, device):
    saved = save("experts", tmp_path).to(device)
    places = dict.fromkeys(
        ["model.embed_tokens", "model.norm", "model.rotary_emb", "lm_head"], device.index if device.type == "cuda" else "cpu"
    )
    places |= {"model.layers.0": "cpu", "model.layers.1": "disk"}
    ours = penstock.transformers.from_pretrained(Auto, tmp_path, device_map=places, offload_folder=tmp_path / "offload")
    torch.testing.assert_close(logits(ours), logits(saved.eval()))


def test_pytorchs_files_and_the_stock_path(tmp_path, read, caplog):
    saved = save("tied", tmp_path)
    (tmp_path / "model.safetensors").unlink()
    for zipped in (True, False):
        read.clear()
        torch.save(saved.state_dict(), tmp_path / "pytorch_model.bin", _use_new_zipfile_serialization=zipped)
        ours = penstock.transformers.from_pretrained(Auto, tmp_path)
        assert_same(ours.state_dict(), saved.state_dict())
        assert ours.lm_head.weight is ours.model.embed_tokens.weight
        assert bool(read) == zipped and ("old format" in caplog.text) != zipped


def test_an_export_loads_and_its_damage_is_found(tmp_path):
    saved = save("tied", tmp_path / "run")
    (tmp_path / "run/model.safetensors").unlink()
    torch.save({"model": saved.state_dict(), "optimizer": {"m": torch.ones(2)}}, tmp_path / "run/last.pt")
    out = tmp_path / "out"
    penstock_command("convert", tmp_path / "run/last.pt", out, "--include=model.*", "--strip-prefix=model.", "--dtype=BF16")
    exported = Auto.from_pretrained(out)
    assert_same(exported.state_dict(), {name: tensor.bfloat16() for name, tensor in saved.state_dict().items()})
    saved.save_pretrained(tmp_path / "plain")
    assert torch.equal(logits(exported), logits(Auto.from_pretrained(tmp_path / "plain", dtype=torch.bfloat16)))
    flip_last_bit(out / "model.safetensors")
    with pytest.raises(penstock.ChecksumError):
        penstock.transformers.from_pretrained(Auto, out)
