import hashlib
import importlib.util
import json
from pathlib import Path

import pytest
import torch
import transformers
from support import lacks, raw, run_python

SMALL = {"vocab_size": 512, "hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 2, "num_attention_heads": 4}
CONFIGS = {
    "tied": lambda: transformers.LlamaConfig(**SMALL, tie_word_embeddings=True),
    "experts": lambda: transformers.MixtralConfig(**SMALL, num_key_value_heads=2, num_local_experts=4),
}


class Worker:
    def describe(self):
        """Returns a hash of this rank's parameters, and whether Penstock has run here."""
        sum = hashlib.sha256()
        for _, parameter in sorted(self.get_model().state_dict().items()):
            sum.update(raw(parameter).numpy())
        return sum.hexdigest(), "libpenstock" in Path("/proc/self/maps").read_text()


SERVE = """
    import json, os, sys
    os.environ.update(VLLM_NO_USAGE_STATS="1", VLLM_HOST_IP="127.0.0.1")
    import vllm

    folder, load_format, ranks = sys.argv[1:]
    server = vllm.LLM(
        folder, load_format=load_format, tensor_parallel_size=int(ranks), skip_tokenizer_init=True, enforce_eager=True,
        dtype="bfloat16", max_model_len=64, kv_cache_memory_bytes=64 << 20, worker_extension_cls="test_vllm.Worker",
    )
    sampling = vllm.SamplingParams(temperature=0, max_tokens=8, ignore_eos=True, detokenize=False, logprobs=0)
    (answer,) = server.generate({"prompt_token_ids": [3, 1, 4, 1, 5]}, sampling)
    tokens = [(token, chosen.logprob) for step in answer.outputs[0].logprobs for token, chosen in step.items()]
    print("\\nresult", json.dumps([tokens, server.collective_rpc("describe")]))
"""


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("kind", CONFIGS)
def test_the_server_is_that_of_the_default_loader(tmp_path, kind, ranks):
    if not importlib.util.find_spec("vllm"):
        lacks("vllm")
    if 0 < torch.cuda.device_count() < ranks:
        lacks("gpus")
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(CONFIGS[kind]()).save_pretrained(tmp_path, max_shard_size="3MB")

    def serve(load_format):
        said = run_python(SERVE, tmp_path, load_format, ranks, cwd=Path(__file__).parent, errors="replace")
        return json.loads(said.partition("\nresult ")[2].splitlines()[0])

    tokens, stock = serve("auto")
    assert len(tokens) == 8 and len({sum for sum, _ in stock}) == ranks and not any(used for _, used in stock)
    assert serve("penstock") == [tokens, [[sum, True] for sum, _ in stock]]
