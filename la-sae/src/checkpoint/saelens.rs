//! The folders of SAELens, from before and after its version 6.

use std::path::Path;

use la_io::Tensor;
use serde_json::{Value, json};

use super::reading::{Settings, Tensors};
use super::{PEER_CONFIG, gated, transposed, write_peer};
use crate::model::{Activation, Encoder, Metadata, Normalisation};
use crate::{Error, Model, Result};

pub(super) const WEIGHTS: &str = "sae_weights.safetensors";

/// PyTorch's names for the types that weights may be stored in. They are all read as `f32`.
const FLOAT_TYPES: [&str; 7] = ["float16", "half", "bfloat16", "float32", "float", "float64", "double"];

enum Architecture {
    Standard,
    TopK(usize),
    JumpRelu,
    Gated,
    /// A trainer's checkpoint, of BatchTopK or its Matryoshka form.
    BatchTopK,
}

/// The name of each transcoder, by whether it has thresholds and then whether it has a skip connection.
const TRANSCODERS: [[&str; 2]; 2] =
    [["transcoder", "skip_transcoder"], ["jumprelu_transcoder", "jumprelu_skip_transcoder"]];

/// The keys that have been in `metadata` since version 6.
const OLD_METADATA: [&str; 11] = [
    "model_name",
    "model_class_name",
    "model_from_pretrained_kwargs",
    "hook_name",
    "hook_head_index",
    "context_size",
    "prepend_bos",
    "seqpos_slice",
    "exclude_special_tokens",
    "dataset_path",
    "neuronpedia_id",
];

fn metadata(settings: &Settings) -> Result<Metadata> {
    let mut metadata = settings.renamed(&[("hook_point", "hook_name"), ("hook_point_head_index", "hook_head_index")]);
    metadata.extend(settings.renamed(&OLD_METADATA.map(|key| (key, key))));
    metadata.extend(settings.optional::<Metadata>("metadata")?.unwrap_or_default());
    // This says how to read the config, so it is not the model's.
    metadata.shift_remove("sae_lens_version");
    Ok(metadata)
}

fn is_before_version_6(settings: &Settings) -> bool {
    let version =
        settings.value("sae_lens_version").as_str().or(settings.value("metadata")["sae_lens_version"].as_str());
    version.and_then(|version| version.split('.').next()?.parse::<u32>().ok()).is_none_or(|major| major < 6)
}

fn architecture(settings: &Settings) -> Result<Architecture> {
    let old = is_before_version_6(settings);
    for key in ["activation_fn_str", "activation_fn"].into_iter().filter(|_| old) {
        settings.only(key, &[json!("relu"), json!("topk")], "only \"relu\" and \"topk\" are")?;
    }
    let old_topk = old && ["activation_fn_str", "activation_fn"].iter().any(|key| settings.value(key) == "topk");
    let old_k = settings.value("activation_fn_kwargs")["k"].as_u64().filter(|_| old).map(|k| k as usize);
    let name: String = if old {
        settings.optional("architecture")?.unwrap_or("standard".into())
    } else {
        settings.required("architecture")?
    };
    match name.as_str() {
        "standard" if old_topk => {
            old_k.map(Architecture::TopK).ok_or_else(|| settings.error("`activation_fn_kwargs.k` is missing"))
        }
        "standard" => Ok(Architecture::Standard),
        "topk" => Ok(Architecture::TopK(old_k.or(settings.optional("k")?).unwrap_or(100))),
        "jumprelu" if !old_topk => Ok(Architecture::JumpRelu),
        "gated" if !old_topk => Ok(Architecture::Gated),
        "batchtopk" | "matryoshka_batchtopk" => Ok(Architecture::BatchTopK),
        name if TRANSCODERS[0].contains(&name) => Ok(Architecture::Standard),
        name if TRANSCODERS[1].contains(&name) => Ok(Architecture::JumpRelu),
        _ => Err(settings.unsupported("architecture", "the manual's page on checkpoints lists those that are")),
    }
}

fn normalisation(settings: &Settings) -> Result<Normalisation> {
    const KEY: &str = "normalize_activations";
    match settings.value(KEY) {
        Value::Null | Value::Bool(false) => Ok(Normalisation::None),
        _ => settings.required(KEY).map_err(|_| {
            settings.unsupported(
                KEY,
                "the numbers that it needs are not in this folder; fold them into the weights with SAELens",
            )
        }),
    }
}

pub(super) fn read(folder: &Path) -> Result<Model> {
    let settings = Settings::read(folder.join(PEER_CONFIG))?;
    let (architecture, normalisation) = (architecture(&settings)?, normalisation(&settings)?);
    let types: Vec<_> = FLOAT_TYPES.iter().flat_map(|name| [json!(name), json!(format!("torch.{name}"))]).collect();
    settings.only("dtype", &types, "only floats of 16, 32 and 64 bits are")?;
    settings.only("reshape_activations", &[json!("none")], "set it to \"none\", and merge the heads of each row")?;
    for key in ["hook_name", "hook_point"].into_iter().filter(|_| is_before_version_6(&settings)) {
        if settings.value(key).as_str().is_some_and(|hook| hook.contains("hook_z")) {
            return Err(settings.unsupported(key, "it implies a reshape; remove it, and merge the heads of each row"));
        }
    }
    let (width, atoms) = (settings.size("d_in")?, settings.size("d_sae")?);
    let is_named = |name: &&str| settings.value("architecture") == *name;
    let transcodes = TRANSCODERS.as_flattened().iter().any(is_named);
    let has_skip = TRANSCODERS.iter().any(|[_, with_skip]| is_named(with_skip));
    let output_width = if transcodes { settings.size("d_out")? } else { width };
    if transcodes {
        settings.only("apply_b_dec_to_input", &[json!(false)], "a transcoder's offset belongs to its output")?;
    }

    let mut tensors = Tensors::open(&folder.join(WEIGHTS))?;
    let activation = match architecture {
        Architecture::Standard | Architecture::Gated => Activation::Relu,
        Architecture::BatchTopK => {
            Activation::JumpRelu(tensors.take("topk_threshold", &[])?.repeat(tensors.matrix_shape("W_dec")?[0]))
        }
        Architecture::TopK(k) => Activation::TopK(settings.check_k(k, atoms)?),
        Architecture::JumpRelu if tensors.has("log_threshold") => Activation::JumpRelu(
            tensors.take("log_threshold", &[atoms])?.iter().map(|log| log.exp().min(f32::MAX)).collect(),
        ),
        Architecture::JumpRelu => Activation::JumpRelu(tensors.take("threshold", &[atoms])?),
    };
    let mut encoder = Encoder {
        atoms: transposed(&tensors.take("W_enc", &[width, atoms])?, atoms),
        bias: tensors.take(if matches!(architecture, Architecture::Gated) { "b_mag" } else { "b_enc" }, &[atoms])?,
        activation,
        subtracts_offset: settings.optional("apply_b_dec_to_input")?.unwrap_or(!transcodes),
        normalisation,
        transcodes,
        skip: has_skip
            .then(|| tensors.take("W_skip", &[output_width, width]))
            .transpose()?
            .map(|skip| transposed(&skip, width)),
    };
    if matches!(architecture, Architecture::Gated) {
        gated::fold(&mut encoder, &mut tensors, "b_gate")?;
    }
    let (mut decoder, offset) =
        (tensors.take("W_dec", &[atoms, output_width])?, tensors.take("b_dec", &[output_width])?);
    for name in ["scaling_factor", "finetuning_scaling_factor"] {
        if tensors.has(name) && tensors.take(name, &[atoms])?.iter().any(|&factor| factor != 1.0) {
            return Err(tensors.error(format!("a `{name}` other than all ones is not supported")));
        }
    }
    tensors.finish()?;
    let rescales = match architecture {
        Architecture::TopK(_) => settings.optional("rescale_acts_by_decoder_norm")?.unwrap_or(false),
        Architecture::BatchTopK => settings.optional("rescale_acts_by_decoder_norm")?.unwrap_or(true),
        _ => false,
    };
    if rescales {
        move_lengths_to_encoder(&mut encoder, &mut decoder, width);
    }
    Model::of_encoder(width, encoder, decoder, offset, metadata(&settings)?)
}

/// Multiplies each code by the length of its decoder atom, and divides the atom by that.
fn move_lengths_to_encoder(encoder: &mut Encoder, decoder: &mut [f32], width: usize) {
    let encoders = encoder.atoms.chunks_exact_mut(width).zip(&mut encoder.bias);
    for ((atom, bias), direction) in encoders.zip(decoder.chunks_exact_mut(width)) {
        let length = direction.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt() as f32;
        atom.iter_mut().chain([bias]).for_each(|value| *value *= length);
        direction.iter_mut().filter(|_| length > 0.0).for_each(|value| *value /= length);
    }
}

pub(super) fn write(folder: &Path, model: &Model, encoder: &Encoder) -> Result<()> {
    if encoder.transcodes && matches!(encoder.activation, Activation::TopK(_)) {
        return Err(Error::invalid("export", "SAELens cannot express a TopK transcoder"));
    }
    if encoder.skip.is_some() && !encoder.transcodes {
        return Err(Error::invalid("export", "SAELens cannot express an autoencoder with a skip connection"));
    }
    let (atoms, width, output_width) = (model.shape.atoms(), model.shape.width, model.output_width());
    let skip = encoder.skip.as_ref().map(|skip| transposed(skip, output_width));
    let columns = transposed(&encoder.atoms, width);
    let mut tensors = vec![
        Tensor::new("W_enc", &[width, atoms], &columns),
        Tensor::new("b_enc", &[atoms], &encoder.bias),
        Tensor::new("W_dec", &[atoms, output_width], &model.decoder),
        Tensor::new("b_dec", &[output_width], &model.offset),
    ];
    let mut config = json!({
        "architecture": "standard", "d_in": width, "d_sae": atoms, "dtype": "float32", "device": "cpu",
        "apply_b_dec_to_input": encoder.subtracts_offset, "normalize_activations": encoder.normalisation,
        "reshape_activations": "none", "metadata": model.metadata,
    });
    config["metadata"]["sae_lens_version"] = json!("6.0.0");
    match &encoder.activation {
        Activation::Relu => {}
        &Activation::TopK(k) => {
            (config["architecture"], config["k"]) = (json!("topk"), json!(k));
            config["rescale_acts_by_decoder_norm"] = json!(false);
        }
        Activation::JumpRelu(thresholds) => {
            config["architecture"] = json!("jumprelu");
            tensors.push(Tensor::new("threshold", &[atoms], thresholds));
        }
    }
    if encoder.transcodes {
        let has_thresholds = matches!(encoder.activation, Activation::JumpRelu(_));
        config["architecture"] = json!(TRANSCODERS[usize::from(has_thresholds)][usize::from(skip.is_some())]);
        config["d_out"] = json!(output_width);
        tensors.extend(skip.iter().map(|skip| Tensor::new("W_skip", &[output_width, width], skip)));
    }
    write_peer(folder, WEIGHTS, &tensors, &config)
}
