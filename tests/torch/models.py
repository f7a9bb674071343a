"""Small models with random weights. Each takes and gives only tensors."""

import torch
import transformers

TEXT = dict(vocab_size=96, hidden_size=64, intermediate_size=112, num_hidden_layers=2,
            num_attention_heads=4)


class Call(torch.nn.Module):
    def __init__(self, model, call):
        super().__init__()
        self.model, self.call = model.eval(), call

    def forward(self, *inputs):
        return self.call(self.model, *inputs)


def logits(model, *inputs):
    return model(*inputs).logits


def hidden_state(model, *inputs):
    return model(*inputs).last_hidden_state


def decode(model, ids, *past):
    """`past` has each layer's keys and values. Gives the logits, and then the longer ones."""
    cache = transformers.DynamicCache()
    for layer in range(len(past) // 2):
        cache.update(past[2 * layer], past[2 * layer + 1], layer)
    result = model(ids, past_key_values=cache, use_cache=True).logits
    return result, *(x for layer in cache.layers for x in (layer.keys, layer.values))


def tokens(batch, length):
    return (torch.randint(TEXT["vocab_size"], (batch, length)),)


def padded_tokens(batch, length):
    is_token = torch.arange(length) < length - torch.arange(batch)[:, None]
    return *tokens(batch, length), is_token.long()


def images(batch, length):
    return (torch.randn(batch, 3, 32, 32),)


def llama_model(**changes):
    config = transformers.LlamaConfig(**{**TEXT, "num_key_value_heads": 2, **changes})
    return transformers.LlamaForCausalLM(config)


def llama3_8b(layers):
    return llama_model(vocab_size=32000, hidden_size=4096, intermediate_size=14336,
                       num_hidden_layers=layers, num_attention_heads=32, num_key_value_heads=8,
                       max_position_embeddings=8192).to(torch.bfloat16)


# Each gives a module, and a function from a batch size and a length to its inputs.


def llama():
    return Call(llama_model(), logits), tokens


def llama_decode():
    def inputs(batch, length):
        return *tokens(batch, 1), *(torch.randn(batch, 2, length, 16) for _ in range(4))

    return Call(llama_model(), decode), inputs


def mixtral():
    config = transformers.MixtralConfig(**TEXT, num_key_value_heads=2, num_local_experts=4)
    return Call(transformers.MixtralForCausalLM(config), logits), tokens


def bert():
    model = transformers.BertModel(transformers.BertConfig(**TEXT))
    return Call(model, hidden_state), padded_tokens


def vit():
    config = transformers.ViTConfig(**TEXT, image_size=32, patch_size=8)
    return Call(transformers.ViTModel(config), hidden_state), images


def whisper_encoder():
    config = transformers.WhisperConfig(d_model=64, encoder_layers=2, encoder_attention_heads=4,
                                        encoder_ffn_dim=112, num_mel_bins=20,
                                        max_source_positions=25)
    model = transformers.models.whisper.modeling_whisper.WhisperEncoder(config)
    return Call(model, hidden_state), lambda batch, length: (torch.randn(batch, 20, 50),)


def resnet18(widths=(8, 16, 32, 64)):
    config = transformers.ResNetConfig(layer_type="basic", depths=[2, 2, 2, 2], num_labels=10,
                                       hidden_sizes=list(widths), embedding_size=widths[0])
    model = transformers.ResNetForImageClassification(config)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):  # As made, it would change nothing.
            for tensor in (module.weight, module.bias, module.running_mean, module.running_var):
                torch.nn.init.uniform_(tensor, 0.5, 1.5)
    return Call(model, logits), images


ALL = (llama, llama_decode, mixtral, bert, vit, whisper_encoder, resnet18)
