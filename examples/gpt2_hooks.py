"""gpt2_hooks.py TEXT: trains on GPT-2's block 6 as the model runs, splices that in, and prints the loss recovered."""

import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import manylane as ml

gpt2 = AutoModelForCausalLM.from_pretrained("openai-community/gpt2").to("cuda" if torch.cuda.is_available() else "cpu")
ids = torch.tensor(AutoTokenizer.from_pretrained(gpt2.name_or_path).encode(open(sys.argv[1], encoding="utf-8").read()))
heldout, *batches = ids.unfold(0, 128, 128)[torch.randperm(len(ids) // 128)].to(gpt2.device).split(4)
block, trainer = gpt2.transformer.h[6], ml.sae.Trainer(768, 2048, 32, len(batches), "batchtopk")
torch.set_grad_enabled(False)

# A hook that returns its arguments changes only what it writes in place. Position 0 is an outlier, and is left alone.
with block.register_forward_pre_hook(lambda _, x: (trainer.step(x[0][:, 1:]), x)[1]):
    for batch in batches:
        gpt2.transformer(batch)
sae, losses = trainer.model(), []
for change in (lambda rows: rows, lambda rows: sae.decode(sae.encode(rows)), torch.zeros_like):
    with block.register_forward_pre_hook(lambda _, x: (x[0][:, 1:].copy_(change(x[0][:, 1:])), x)[1]):
        losses.append(gpt2(heldout, labels=heldout).loss.item())
clean, spliced, zeroed = losses
print(f"loss {clean:.3f}, spliced {spliced:.3f}: {(zeroed - spliced) / (zeroed - clean):.1%} recovered")
