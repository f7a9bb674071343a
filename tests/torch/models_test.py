"""Whole models on the emulator, against eager PyTorch."""

import contextlib
import copy
import unittest
from unittest import mock

import models
import tilesmith
import torch
import transformers
from support import TestCase, compiled

CLOSE = {"rtol": 1e-4, "atol": 2e-5}


@contextlib.contextmanager
def no_second_compile():
    """Neither Dynamo nor the back end may compile, and the daemon may not even be asked to tile."""
    with torch.compiler.set_stance("fail_on_recompile"), \
            mock.patch.object(tilesmith.Client, "_call", side_effect=AssertionError):
        yield


class ModelsTest(TestCase):
    @torch.no_grad()
    def check(self, make):
        model, inputs = make()
        run = compiled(model, dynamic=True)
        # Dynamo takes sizes that are equal in the first call to be equal in all.
        first, second = inputs(5, 7), inputs(2, 19)
        torch.testing.assert_close(run(*first), model(*first), **CLOSE)
        with no_second_compile():
            result = run(*second)
        torch.testing.assert_close(result, model(*second), **CLOSE)

    def test_llama_prefill(self):
        self.check(models.llama)

    def test_llama_decode(self):
        self.check(models.llama_decode)

    def test_mixtral(self):
        self.check(models.mixtral)

    def test_bert(self):
        self.check(models.bert)

    def test_vit(self):
        self.check(models.vit)

    def test_whisper_encoder(self):
        self.check(models.whisper_encoder)

    def test_resnet18(self):
        self.check(models.resnet18)

    @torch.no_grad()
    def test_llama_in_bfloat16_fills_a_static_cache_in_place(self):
        model = models.llama_model().to(torch.bfloat16).eval()
        run = compiled(model)
        ours, theirs = (transformers.StaticCache(model.config, max_cache_len=12) for _ in range(2))
        (prompt,) = models.tokens(2, 5)
        for cache in (ours, theirs):
            model(prompt, past_key_values=cache)
        for _ in range(2):
            (token,) = models.tokens(2, 1)
            torch.testing.assert_close(
                (run(token, past_key_values=ours).logits, ours.layers[1].values),
                (model(token, past_key_values=theirs).logits, theirs.layers[1].values),
                rtol=0.02, atol=0.01)

    def test_a_training_step_of_llama(self):
        model = models.llama_model().train()
        twin = copy.deepcopy(model)
        (ids,) = models.tokens(3, 7)
        loss, expected = compiled(model)(ids, labels=ids).loss, twin(ids, labels=ids).loss
        torch.testing.assert_close(loss, expected)
        loss.backward()
        expected.backward()
        for (name, ours), theirs in zip(model.named_parameters(), twin.parameters()):
            with self.subTest(name):
                torch.testing.assert_close(ours.grad, theirs.grad, rtol=1e-4,
                                           atol=1e-5 * theirs.grad.abs().max().item())


class PlansTest(TestCase):
    @torch.no_grad()
    def plan_llama3_8b(self, layers, new_tokens):
        with torch.device("meta"):
            model = models.Call(models.llama3_8b(layers), models.decode)
            ids = torch.empty(8, new_tokens, dtype=torch.long)
            past = [torch.empty(8, 8, 2047, 128, dtype=torch.bfloat16) for _ in range(2 * layers)]
        return tilesmith.torch.plan(model, ids, *past, options={"strict": True})

    def test_two_layers_of_llama3_8b_need_no_weights(self):
        for new_tokens, most_microseconds in ((1, 2_000), (512, 25_000)):
            with self.subTest(new_tokens=new_tokens):
                report = self.plan_llama3_8b(2, new_tokens)
                self.assertLessEqual(len(report.kernels), 2 * 20)
                self.assertLess(report.microseconds, most_microseconds)
                ops = [node["op"] for kernel in report.kernels
                       for node in kernel["request"]["kernel"]["graph"]["nodes"]]
                self.assertEqual(ops.count("Attention"), 2)


if __name__ == "__main__":
    unittest.main()
