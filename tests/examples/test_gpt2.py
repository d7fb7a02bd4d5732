import dataclasses
import json
import os
import re
import sys

import numpy as np
import pytest
from support import paths

import seamline as sl

REAL_MODEL = os.environ.get("SEAMLINE_TEST_GPT2")
SPEEDS = r"eager \d+\.\d, replayed \d+\.\d \(\d+\.\d\dx\)"


def reference_logits(config, weights, tokens):
    """For every position at once, in double precision, with a causal mask and no cache."""

    def norm(x, name):
        spread = np.sqrt(x.var(-1, keepdims=True) + config.layer_norm_epsilon)
        x = (x - x.mean(-1, keepdims=True)) / spread
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def dense(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    length = len(tokens)
    x = weights["wte.weight"][tokens].astype(np.float64) + weights["wpe.weight"][:length]
    for block in (f"h.{i}" for i in range(config.n_layer)):
        projected = dense(norm(x, f"{block}.ln_1"), f"{block}.attn.c_attn")
        q, k, v = projected.reshape(length, 3, config.n_head, -1).transpose(1, 2, 0, 3)
        scores = np.where(np.tri(length), q @ k.mT / np.sqrt(q.shape[-1]), -np.inf)
        shares = np.exp(scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True))
        x = x + dense(np.hstack(shares @ v), f"{block}.attn.c_proj")
        h = dense(norm(x, f"{block}.ln_2"), f"{block}.mlp.c_fc")
        h = h / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3)))
        x = x + dense(h, f"{block}.mlp.c_proj")
    return norm(x, "ln_f") @ weights["wte.weight"].T


def check_twenty_greedy_tokens(gpt2, dev, config, weights, prompt):
    decoder = gpt2.Decoder(dev, config, weights)
    step = sl.graph(decoder.step)
    tokens = gpt2.generate(step, prompt, 20)

    # Under the mask, a row depends only on the tokens up to its own. So one pass checks them all.
    seen = prompt + tokens[:-1]
    expected = reference_logits(config, weights, seen)
    assert tokens == expected[-20:].argmax(axis=1).tolist()
    assert len(set(tokens)) > 5, "a model that repeats itself proves little"
    last = decoder.logits(seen[-1], len(seen) - 1).read()
    np.testing.assert_allclose(last, expected[-1], rtol=1e-4, atol=1e-4)

    assert (step.stats.records, step.stats.replays) == (1, len(seen))
    assert paths(step.plan(np.zeros(1, np.int64), 0, 0, 0.0, 0.5)) == [
        "capture-region",
        "host-seam",
    ]


@pytest.fixture(scope="module")
def tiny(gpt2):
    """A row of nine `float4`s gives a team's work-items unequal shares, and some of them none."""
    config = gpt2.Config(n_layer=2, n_head=3, n_embd=36, n_positions=40, vocab_size=50)
    weights = gpt2.random_weights(config)
    for name in weights:  # gains near 1 and small biases, or one token would always win
        if re.search(r"ln_.\.weight", name):
            weights[name] += 1
        elif name.endswith("bias"):
            weights[name] /= 10
    return config, weights


def test_a_tiny_model_agrees_with_numpy(gpt2, dev, tiny):
    check_twenty_greedy_tokens(gpt2, dev, *tiny, prompt=list(range(15)))


@pytest.mark.skipif(not REAL_MODEL, reason="set SEAMLINE_TEST_GPT2 to a model's name or folder")
def test_a_real_model_agrees_with_numpy(gpt2):
    config, weights, tokenizer = gpt2.load(REAL_MODEL)
    prompt = tokenizer.encode("The lighthouse keeper opened the door and").ids
    check_twenty_greedy_tokens(gpt2, sl.device(framework="opencl"), config, weights, prompt)


@pytest.mark.parametrize(("temperature", "counts"), [(0, [0, 100]), (1, [25, 75]), (0.5, [10, 90])])
def test_sampling_follows_the_odds(gpt2, temperature, counts):
    logits, chosen = np.log([1, 3], dtype=np.float32), np.zeros((100, 1), np.int64)
    for slot, luck in zip(chosen, np.linspace(0.005, 0.995, 100), strict=True):
        gpt2.sample(slot, logits, temperature, luck)
    assert np.bincount(chosen[:, 0]).tolist() == counts


def test_the_command_continues_a_text_with_the_model_in_a_folder(gpt2, tiny, tmp_path, capsys):
    pytest.importorskip("huggingface_hub")
    pytest.importorskip("tokenizers", minversion="1.0")
    safetensors = pytest.importorskip("safetensors.numpy")
    config, weights = tiny
    letters = [chr(ord("A") + i) for i in range(config.vocab_size)]
    model = {"type": "BPE", "vocab": {letter: i for i, letter in enumerate(letters)}, "merges": []}
    tokenizer = {"version": "1.0", "model": model, "decoder": {"type": "Fuse"}}
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    (tmp_path / "config.json").write_text(json.dumps(dataclasses.asdict(config)))
    prefixed = {f"transformer.{name}": array for name, array in weights.items()}
    safetensors.save_file(prefixed, tmp_path / "model.safetensors")

    gpt2.main(["CAB", "--model", str(tmp_path), "--tokens", "1", "--temperature", "0"])
    likeliest = letters[reference_logits(config, weights, [2, 0, 1])[-1].argmax()]
    assert capsys.readouterr().out.startswith(f"CAB{likeliest}\n")


@pytest.fixture
def offline(gpt2, tiny, monkeypatch):
    monkeypatch.setattr(gpt2, "Config", lambda: tiny[0])
    for package in ("huggingface_hub", "safetensors", "tokenizers"):
        monkeypatch.setitem(sys.modules, package, None)
    return lambda *arguments: gpt2.main(["--random-weights", *arguments])


def test_random_weights_are_timed_with_numpy_alone(offline, capsys):
    offline("--tokens", "3")
    assert re.search(SPEEDS, capsys.readouterr().out)


@pytest.mark.parametrize("count", ["0", "40"])
def test_a_text_must_fit_the_model(offline, count, capsys):
    with pytest.raises(SystemExit):
        offline("--tokens", count)
    assert "40 at most" in capsys.readouterr().err
