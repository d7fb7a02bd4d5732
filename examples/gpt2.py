"""GPT-2 continues a text, token by token, with a cache of keys and values.

    python examples/gpt2.py "The lighthouse keeper opened the door and"
    python examples/gpt2.py --random-weights    # only the timing; needs no download

A token takes some seventy small launches. The token and its position are traced numbers, so one
recording serves the whole text. Choosing the next token is NumPy's job, in a host seam.

GPT-2 is by Alec Radford and colleagues at OpenAI. The default model, DistilGPT2, is Hugging Face's
distillation of it: https://huggingface.co/distilbert/distilgpt2
"""

import argparse
import json
import time
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

import seamline as sl


@dataclass(frozen=True)
class Config:
    """Named as in a model's config.json. The defaults are DistilGPT2's."""

    n_layer: int = 6
    n_head: int = 12
    n_embd: int = 768
    n_positions: int = 1024
    vocab_size: int = 50257
    layer_norm_epsilon: float = 1e-5


def sample(chosen, logits, temperature, luck):
    """`luck` is uniform in [0, 1). At temperature 0 the likeliest token always wins."""
    if temperature == 0:
        chosen[0] = logits.argmax()
    else:
        odds = np.exp((logits - logits.max()) / temperature).cumsum(dtype=np.float64)
        chosen[0] = odds.searchsorted(luck * odds[-1], side="right")


class Decoder:
    def __init__(self, dev, config, weights):
        self.dev, self.config = dev, config
        # Work-items that share a sum: a warp, but few on PoCL's CPU devices, where they take turns.
        self.team = 4 if dev.name.startswith(("pthread", "cpu")) else 32
        defines = {"TEAM": self.team, "CONTEXT": config.n_positions}
        self.lib = dev.compile(Path(__file__).with_suffix(".cl"), defines=defines)
        self.words = dev.array(weights["wte.weight"])
        self.places = dev.array(weights["wpe.weight"])
        self.no_bias = dev.zeros(config.vocab_size, np.float32)
        width = config.n_embd

        def upload(name, outputs=slice(None)):
            # Transposed, so that the weights of one output lie side by side.
            return [dev.array(weights[f"{name}.{part}"].T[outputs]) for part in ("weight", "bias")]

        self.last_norm = upload("ln_f")
        self.layers = [
            {
                "attention_norm": upload(f"h.{i}.ln_1"),
                "query": upload(f"h.{i}.attn.c_attn", slice(width)),
                "key_and_value": upload(f"h.{i}.attn.c_attn", slice(width, None)),
                "merge_heads": upload(f"h.{i}.attn.c_proj"),
                "mlp_norm": upload(f"h.{i}.ln_2"),
                "widen": upload(f"h.{i}.mlp.c_fc"),
                "narrow": upload(f"h.{i}.mlp.c_proj"),
                "cache": dev.zeros((config.n_positions, 2 * width), np.float32),
            }
            for i in range(config.n_layer)
        ]

    def teams(self, count):
        return {"global_size": count * self.team, "local_size": self.team}

    def add(self, a, b):
        y = self.dev.empty(a.size, np.float32)
        self.lib.add(y, a, b, global_size=y.size)
        return y

    def norm(self, x, gain, bias):
        y, epsilon = self.dev.empty(x.size, np.float32), self.config.layer_norm_epsilon
        self.lib.layer_norm(y, x, gain, bias, x.size, epsilon, **self.teams(1))
        return y

    def linear(self, x, matrix, bias, out=None):
        y = self.dev.empty(bias.size, np.float32) if out is None else out
        self.lib.linear(y, x, matrix, bias, x.size // 4, **self.teams(y.size))
        return y

    def attention(self, x, layer, position):
        heads, cache = self.config.n_head, layer["cache"]
        query, y = self.linear(x, *layer["query"]), self.dev.empty(x.size, np.float32)
        self.linear(x, *layer["key_and_value"], out=cache[position])
        self.lib.attend(y, query, cache, position + 1, x.size // heads, **self.teams(heads))
        return self.linear(y, *layer["merge_heads"])

    def mlp(self, x, layer):
        wide = self.linear(x, *layer["widen"])
        self.lib.gelu(wide, global_size=wide.size)
        return self.linear(wide, *layer["narrow"])

    def logits(self, token, position):
        x = self.add(self.words[token], self.places[position])
        for layer in self.layers:
            x = self.add(x, self.attention(self.norm(x, *layer["attention_norm"]), layer, position))
            x = self.add(x, self.mlp(self.norm(x, *layer["mlp_norm"]), layer))
        return self.linear(self.norm(x, *self.last_norm), self.words, self.no_bias)

    def step(self, chosen, token, position, temperature, luck):
        sl.host(sample, chosen, sl.readonly(self.logits(token, position)), temperature, luck)


def generate(step, prompt, count, temperature=0.0, seed=0):
    """The next `count` tokens. `step` is a decoder's, as it is or as a graph."""
    tokens, chosen, random = list(prompt), np.zeros(1, np.int64), np.random.default_rng(seed)
    for position in range(len(prompt) + count - 1):
        step(chosen, tokens[position], position, temperature, random.random())
        if position + 1 >= len(prompt):
            tokens.append(int(chosen[0]))
    return tokens[len(prompt) :]


def race(decoder, prompt, count, temperature=0.0, seed=0):
    """The new tokens, and tokens per second (the prompt's too) without and with a graph."""
    texts, speeds = {}, {}
    for way, step in {"eager": decoder.step, "replayed": sl.graph(decoder.step)}.items():
        generate(step, prompt[:1], 2)  # compiles and records, off the clock
        start = time.perf_counter()
        texts[way] = generate(step, prompt, count, temperature, seed)
        speeds[way] = (len(prompt) + count - 1) / (time.perf_counter() - start)
    assert texts["replayed"] == texts["eager"]
    return texts["replayed"], speeds


def random_weights(config):
    random, width = np.random.default_rng(0), config.n_embd
    shapes = {"wte.weight": (config.vocab_size, width), "wpe.weight": (config.n_positions, width)}
    block = {
        "ln_1": (width,),
        "attn.c_attn": (width, 3 * width),
        "attn.c_proj": (width, width),
        "ln_2": (width,),
        "mlp.c_fc": (width, 4 * width),
        "mlp.c_proj": (4 * width, width),
    }
    parts = {f"h.{i}.{name}": block[name] for i in range(config.n_layer) for name in block}
    for name, shape in (parts | {"ln_f": (width,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    return {name: random.random(shape, np.float32) - 0.5 for name, shape in shapes.items()}


def load(model):
    """The config, weights and tokenizer in a folder, or under a name on Hugging Face."""
    from huggingface_hub import snapshot_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    files = ["config.json", "model.safetensors", "tokenizer.json"]
    folder = Path(model if Path(model).is_dir() else snapshot_download(model, allow_patterns=files))
    settings = json.loads((folder / "config.json").read_text())
    config = Config(**{field.name: settings[field.name] for field in fields(Config)})
    weights = {
        name.removeprefix("transformer."): array.astype(np.float32, copy=False)
        for name, array in load_file(folder / "model.safetensors").items()
    }
    return config, weights, Tokenizer.from_file(folder / "tokenizer.json").compile()


def main(arguments=None):
    parser = argparse.ArgumentParser(description="Continues a text with GPT-2, and times it.")
    parser.add_argument("prompt", nargs="?", default="The lighthouse keeper opened the door and")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="or a folder")
    parser.add_argument("--random-weights", action="store_true", help="of DistilGPT2's shape")
    parser.add_argument("--tokens", type=int, default=40, help="how many to add")
    parser.add_argument("--temperature", type=float, default=0.7, help="0 for the likeliest")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    if options.temperature < 0:
        parser.error("--temperature must not be negative")

    if options.random_weights:
        config, tokenizer, prompt = Config(), None, [0]
        weights = random_weights(config)
    else:
        config, weights, tokenizer = load(options.model)
        prompt = tokenizer.encode(options.prompt).ids
    if not 0 < len(prompt) < len(prompt) + options.tokens <= config.n_positions:
        parser.error(f"give a prompt and positive --tokens, {config.n_positions} at most together")

    decoder = Decoder(sl.device(), config, weights)
    tokens, speeds = race(decoder, prompt, options.tokens, options.temperature, options.seed)
    if tokenizer:
        print(tokenizer.decode(prompt + tokens), end="\n\n")
    eager, replayed = speeds["eager"], speeds["replayed"]
    print(f"tokens per second on {decoder.dev.name}:")
    print(f"eager {eager:.1f}, replayed {replayed:.1f} ({replayed / eager:.2f}x)")


if __name__ == "__main__":
    main()
