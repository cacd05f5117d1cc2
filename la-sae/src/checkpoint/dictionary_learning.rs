//! The folders of dictionary_learning, which SAEBench's dictionaries use.

use std::path::Path;

use serde_json::Value;

use super::reading::{Settings, Tensors};
use super::{gated, native, transposed};
use crate::model::{Activation, Encoder, Metadata};
use crate::{Model, Result};

pub(super) const WEIGHTS: &str = "ae.pt";

pub(super) fn read(folder: &Path) -> Result<Model> {
    let settings = Settings::read(folder.join(native::CONFIG))?.section("trainer")?;
    let (width, atoms) = (settings.size("activation_dim")?, settings.size("dict_size")?);
    let (class, mut tensors): (String, _) =
        (settings.required("dict_class")?, Tensors::open_torch(&folder.join(WEIGHTS))?);
    let (bias, offset) = match class.as_str() {
        "AutoEncoder" => ("encoder.bias", "bias"),
        "AutoEncoderTopK" | "BatchTopKSAE" => ("encoder.bias", "b_dec"),
        "MatryoshkaBatchTopKSAE" | "JumpReluAutoEncoder" => ("b_enc", "b_dec"),
        "GatedAutoEncoder" => ("mag_bias", "decoder_bias"),
        _ => return Err(settings.unsupported("dict_class", "the manual's page on checkpoints lists those that are")),
    };
    let (weights, decoder) = if bias == "b_enc" {
        (transposed(&tensors.take("W_enc", &[width, atoms])?, atoms), tensors.take("W_dec", &[atoms, width])?)
    } else {
        let weights = tensors.take("encoder.weight", &[atoms, width])?;
        (weights, transposed(&tensors.take("decoder.weight", &[width, atoms])?, atoms))
    };
    let mut encoder = Encoder::new(weights, tensors.take(bias, &[atoms])?, Activation::Relu);
    match class.as_str() {
        "AutoEncoderTopK" => {
            let k = if tensors.has("k") { tensors.take("k", &[])?[0] as usize } else { settings.required("k")? };
            encoder.activation = Activation::TopK(settings.check_k(k, atoms)?);
            tensors.ignore("threshold");
        }
        "BatchTopKSAE" | "MatryoshkaBatchTopKSAE" => {
            let threshold = tensors.take("threshold", &[])?[0];
            if threshold < 0.0 {
                return Err(
                    tensors.error("its `threshold` was never set: training ended before `threshold_start_step`")
                );
            }
            encoder.activation = Activation::JumpRelu(vec![threshold; atoms]);
            ["k", "group_sizes"].into_iter().for_each(|only_for_training| tensors.ignore(only_for_training));
        }
        "JumpReluAutoEncoder" => {
            encoder.activation = Activation::JumpRelu(tensors.take("threshold", &[atoms])?);
            encoder.subtracts_offset = false;
        }
        "GatedAutoEncoder" => gated::fold(&mut encoder, &mut tensors, "gate_bias")?,
        _ => {}
    }
    let offset = tensors.take(offset, &[width])?;
    tensors.finish()?;
    Model::of_encoder(width, encoder, decoder, offset, metadata(&settings))
}

/// Under SAELens' names.
fn metadata(settings: &Settings) -> Metadata {
    let mut metadata =
        settings.renamed(&[("lm_name", "model_name"), ("layer", "hook_layer"), ("submodule_name", "submodule_name")]);
    let is_residual = settings.value("submodule_name").as_str().is_some_and(|name| name.starts_with("resid_post"));
    if let (true, Some(layer)) = (is_residual, settings.value("layer").as_u64()) {
        metadata.insert("hook_name".into(), Value::from(format!("blocks.{layer}.hook_resid_post")));
    }
    metadata
}
