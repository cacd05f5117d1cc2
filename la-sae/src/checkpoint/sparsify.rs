//! The folders of EleutherAI's sparsify.

use std::path::Path;

use la_io::Tensor;
use serde_json::json;

use super::reading::{Settings, Tensors};
use super::{PEER_CONFIG, transposed, write_peer};
use crate::model::{Activation, Encoder, Normalisation};
use crate::{Error, Model, Result};

pub(super) const WEIGHTS: &str = "sae.safetensors";

pub(super) fn read(folder: &Path) -> Result<Model> {
    let settings = Settings::read(folder.join(PEER_CONFIG))?;
    settings.only("activation", &[json!("topk")], "only \"topk\" is")?;
    let (transcodes, has_skip) =
        (settings.optional("transcode")? == Some(true), settings.optional("skip_connection")? == Some(true));
    let width = settings.size("d_in")?;
    let atoms = match settings.optional("num_latents")? {
        None | Some(0) => width.saturating_mul(settings.optional("expansion_factor")?.unwrap_or(32)),
        Some(atoms) => atoms,
    };
    let k = settings.check_k(settings.optional("k")?.unwrap_or(32), atoms)?;

    let mut tensors = Tensors::open(&folder.join(WEIGHTS))?;
    let encoder = Encoder {
        atoms: tensors.take("encoder.weight", &[atoms, width])?,
        bias: tensors.take("encoder.bias", &[atoms])?,
        activation: Activation::TopK(k),
        subtracts_offset: !transcodes,
        normalisation: Normalisation::None,
        transcodes,
        skip: has_skip
            .then(|| tensors.take("W_skip", &[width, width]))
            .transpose()?
            .map(|skip| transposed(&skip, width)),
    };
    let (decoder, offset) = (tensors.take("W_dec", &[atoms, width])?, tensors.take("b_dec", &[width])?);
    tensors.finish()?;
    Model::of_encoder(width, encoder, decoder, offset, settings.optional("metadata")?.unwrap_or_default())
}

pub(super) fn write(folder: &Path, model: &Model, encoder: &Encoder) -> Result<()> {
    let Activation::TopK(k) = encoder.activation else {
        return Err(Error::invalid("export", "sparsify cannot express a threshold model (ReLU or JumpReLU)"));
    };
    if encoder.normalisation != Normalisation::None {
        return Err(Error::invalid("export", "sparsify cannot express `normalize_activations`"));
    }
    let (atoms, width) = (model.shape.atoms(), model.shape.width);
    if model.output_width() != width {
        return Err(Error::invalid("export", "sparsify cannot express a transcoder whose output has another width"));
    }
    let skip = encoder.skip.as_ref().map(|skip| transposed(skip, width));
    let mut bias = encoder.bias.clone();
    if !encoder.subtracts_offset && !encoder.transcodes {
        // An autoencoder of sparsify's always subtracts the offset, so the bias puts it back.
        for (bias, atom) in bias.iter_mut().zip(encoder.atoms.chunks_exact(width)) {
            let removed: f64 = atom.iter().zip(&model.offset).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum();
            *bias = (f64::from(*bias) + removed) as f32;
        }
    }
    let mut tensors = vec![
        Tensor::new("encoder.weight", &[atoms, width], &encoder.atoms),
        Tensor::new("encoder.bias", &[atoms], &bias),
        Tensor::new("W_dec", &[atoms, width], &model.decoder),
        Tensor::new("b_dec", &[width], &model.offset),
    ];
    tensors.extend(skip.iter().map(|skip| Tensor::new("W_skip", &[width, width], skip)));
    let mut config = json!({
        "activation": "topk", "d_in": width, "num_latents": atoms, "expansion_factor": atoms.div_ceil(width), "k": k,
        "normalize_decoder": true, "multi_topk": false, "skip_connection": skip.is_some(), "transcode": encoder.transcodes,
    });
    if !model.metadata.is_empty() {
        // sparsify has no use for this key, and passes over it.
        config["metadata"] = json!(model.metadata);
    }
    write_peer(folder, WEIGHTS, &tensors, &config)
}
