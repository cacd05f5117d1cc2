//! Gemma Scope's JumpReLU autoencoders: one archive, and no config.

use std::path::Path;

use super::reading::Tensors;
use super::transposed;
use crate::model::{Activation, Encoder, Normalisation};
use crate::{Model, Result};

pub(super) const FILES: [&str; 2] = ["params.npz", "params.safetensors"];

pub(super) fn read(file: &Path) -> Result<Model> {
    let mut tensors = Tensors::open(file)?;
    let [encoder_name, decoder_name] = if tensors.has("w_dec") { ["w_enc", "w_dec"] } else { ["W_enc", "W_dec"] };
    let [atoms, width] = tensors.matrix_shape(decoder_name)?;
    let encoder = Encoder {
        atoms: transposed(&tensors.take(encoder_name, &[width, atoms])?, atoms),
        bias: tensors.take("b_enc", &[atoms])?,
        activation: Activation::JumpRelu(tensors.take("threshold", &[atoms])?),
        subtracts_offset: false,
        normalisation: Normalisation::None,
    };
    let (decoder, offset) = (tensors.take(decoder_name, &[atoms, width])?, tensors.take("b_dec", &[width])?);
    tensors.finish()?;
    Model::autoencoder(width, encoder, decoder, offset)
}
