"""The paper's equations, each against a plain statement in loops and matrix products."""

from dataclasses import replace

import pytest
import torch
from torch.nn import functional as F

from aptrack.checkpoints import from_backbone
from aptrack.model import PRESETS, APTrack, ModelConfig
from aptrack.model.ami import AMI
from aptrack.model.lora import add_lora, merge_lora

SMALL = ModelConfig(
    width=128, depth=4, solo_blocks=1, search_size=56, template_size=28, ami_after=(2, 3), ami_tokens=4, head_width=16
)
JOINT = replace(SMALL, joint=True, solo_blocks=0)


@pytest.fixture(autouse=True)
def seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def shaken(module):
    """No parameter left at zero, so that every path counts."""
    for parameter in module.parameters():
        parameter += 0.03 * torch.randn_like(parameter)
    return module


def close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=2e-4, rtol=1e-4)


def linear(layer, rows):
    return rows @ layer.weight.T + (0 if layer.bias is None else layer.bias)


def attention(query, key, value, allowed=None):
    heads = []
    for start in range(0, query.shape[1], 64):
        q, k, v = (rows[:, start : start + 64] for rows in (query, key, value))
        logits = q @ k.T / 8
        heads.append((logits if allowed is None else logits.masked_fill(~allowed, -torch.inf)).softmax(1) @ v)
    return torch.cat(heads, 1)


def plain_block(block, tokens, allowed=None):
    tokens = tokens + linear(block.proj, attention(*linear(block.qkv, block.norm1(tokens)).chunk(3, 1), allowed))
    return tokens + linear(block.fc2, F.gelu(linear(block.fc1, block.norm2(tokens))))


def plain_ami(ami, own, other):
    def learnt(tokens):  # equation 7
        tokens = ami.norm(tokens)
        if ami.learn is None:
            return tokens
        return torch.stack([(tokens @ direction).softmax(0) @ tokens for direction in ami.learn.weight])

    mine, theirs = learnt(own), learnt(other)
    if ami.perceptor is None:
        mine = mine + theirs
    else:  # equation 8
        (q, k, v), (q2, k2, v2) = (linear(ami.perceptor.qkv, rows).chunk(3, 1) for rows in (mine, theirs))
        both = attention(q + q2, k, v), attention(q, torch.cat([k, k2]), torch.cat([v, v2]))
        mine = mine + linear(ami.perceptor.fuse, torch.cat(both, 1))
    if ami.embed is not None:  # equation 9
        mine = torch.stack([linear(ami.embed, token).softmax(0) @ mine for token in ami.norm(own)])
    return own + ami.gate * mine  # equations 5 and 6


def inputs(model, streams=2):
    search = torch.randint(0, 256, (streams, 1, 56, 56, 3), dtype=torch.uint8)
    templates = torch.randint(0, 256, (2, streams, 28, 28, 3), dtype=torch.uint8)
    extent = torch.tensor([[0.2, 0.4]])
    memories = [model.remember(templates[n], extent.repeat(streams, 1), torch.full((streams,), n)) for n in (0, 1)]
    return templates, (search, memories[0][:, None], memories[1][:, None], extent)


def test_embedding_is_equations_1_and_2():
    embedding = shaken(APTrack(SMALL)).embedding
    picture = torch.randint(0, 256, (28, 28, 3), dtype=torch.uint8)
    scaled = (picture / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    patches = torch.stack([scaled[y : y + 14, x : x + 14].flatten() for y in (0, 14) for x in (0, 14)])
    close(embedding(picture[None])[0, 1:], linear(embedding.proj, patches) + embedding.positions["28"])


def test_block_is_equations_3_and_4():
    block, tokens = shaken(APTrack(SMALL)).blocks[0], torch.randn(9, 128)
    close(block(tokens[None])[0], plain_block(block, tokens))


@pytest.mark.parametrize(("tokens", "perceptor"), [(32, True), (16, True), (64, True), (0, True), (32, False)])
def test_ami_is_equations_5_to_9(tokens, perceptor):
    ami, (rgb, x) = shaken(AMI(96, 128, tokens, perceptor)), torch.randn(2, 3, 20, 96)
    result = ami(torch.stack([rgb, x]))
    for sample in range(3):
        close(result[0, sample], plain_ami(ami, rgb[sample], x[sample]))
        close(result[1, sample], plain_ami(ami, x[sample], rgb[sample]))


def test_ami_starts_as_the_identity():
    tokens = torch.randn(2, 1, 20, 96)
    assert torch.equal(AMI(96, 64, 32, True)(tokens), tokens)


def test_head_is_equation_10():
    model = APTrack(SMALL)
    model.head.out.weight.zero_()
    model.head.out.bias.copy_(torch.tensor([1.0, 0.25, -0.5, 0.0, 2 * torch.tensor(2.0).log(), -1.0]))
    prediction = model(*inputs(model)[1])
    for row in range(4):
        for column in range(4):
            x, y, w, h = (column + 0.5 + 0.25) / 4, (row + 0.5 - 0.5) / 4, 1 / 3.5, 2 / 3.5
            close(prediction.boxes[0, 4 * row + column], torch.tensor([x - w / 2, y - h / 2, w, h]))


@pytest.mark.parametrize("config", [SMALL, JOINT], ids=["cached", "joint"])
def test_remembered_templates_equal_one_pass_over_all_tokens(config):
    model = shaken(APTrack(config))
    templates, (search, initial, dynamic, extent) = inputs(model)
    crop = torch.tensor([0] * 5 + [1] * 5 + [2] * 17)
    alone = crop[:, None] == crop
    streams = [
        torch.cat([model.embedding(picture[None])[0] for picture in (*templates[:, s], search[s, 0])]) for s in (0, 1)
    ]
    types = [model.background_types[n] + model.coverage(extent).T * model.target_types[n] for n in (0, 1)]
    for number, block in enumerate(model.blocks):
        if number == config.solo_blocks:
            streams = [tokens + torch.cat([*types, torch.zeros(17, 128)]) for tokens in streams]
        allowed = alone if number < config.solo_blocks else None if config.joint else alone | (crop[:, None] == 2)
        streams = [plain_block(block, tokens, allowed) for tokens in streams]
        if number + 1 in config.ami_after:
            ami, n = model.ami[str(number + 1)], 0 if config.joint else 10
            streams = [torch.cat([a[:n], plain_ami(ami, a[n:], b[n:])]) for a, b in (streams, streams[::-1])]
    close(model.encode(search, initial, dynamic)[1][:, 0], torch.stack(streams)[:, -16:])


@pytest.mark.parametrize("config", [SMALL, JOINT], ids=["cached", "joint"])
def test_swapping_the_streams_swaps_the_features(config):
    model = shaken(APTrack(config))
    streams = inputs(model)[1][:3]
    close(model.encode(*(tensor.flip(0) for tensor in streams))[1], model.encode(*streams)[1].flip(0))


def test_a_lone_stream_equals_the_same_stream_twice():
    model = shaken(APTrack(SMALL))
    *streams, extent = inputs(model, streams=1)[1]
    close(model(*streams, extent)[:3], model(*(torch.cat([tensor, tensor]) for tensor in streams), extent)[:3])


def test_coverage_adds_up_to_the_box():
    extent = 0.05 + 0.4 * torch.rand(20, 2)
    close(APTrack(SMALL).coverage(extent).sum(1), (extent * 4).prod(1))


def test_merging_lora_changes_nothing():
    model = APTrack(SMALL)
    add_lora(model, 4)
    given = inputs(shaken(model))[1]
    close(merge_lora(model)(*given), model(*given))


@pytest.mark.parametrize("size", [70, 154])
def test_backbone_reproduces_dinov2(size):
    from transformers import Dinov2Model

    config = PRESETS["default"]
    model = from_backbone(config)
    reference = Dinov2Model.from_pretrained(config.backbone, revision=config.backbone_revision).eval()
    picture = torch.randint(0, 256, (1, size, size, 3), dtype=torch.uint8)
    scaled = (picture / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    states = reference(scaled.permute(0, 3, 1, 2), output_hidden_states=True).hidden_states
    tokens = model.embedding(picture)
    for block, expected in zip(model.blocks, states[1:], strict=False):
        tokens = block(tokens)
        close(tokens, expected)
