//! Gemma Scope's JumpReLU autoencoders and transcoders: one archive, and from Gemma Scope 2 on perhaps a config.

use std::path::Path;

use super::reading::{Settings, Tensors};
use super::{native, transposed};
use crate::model::{Activation, Encoder, Metadata};
use crate::{Model, Result};

pub(super) const FILES: [&str; 2] = ["params.npz", "params.safetensors"];

const SKIP: &str = "affine_skip_connection";
const HOOK_IN: &str = "hf_hook_point_in";
const HOOK_OUT: &str = "hf_hook_point_out";

pub(super) fn read(file: &Path) -> Result<Model> {
    let mut tensors = Tensors::open(file)?;
    let is_second = tensors.has("w_dec");
    let [encoder_name, decoder_name] = if is_second { ["w_enc", "w_dec"] } else { ["W_enc", "W_dec"] };
    let ([width, _], [atoms, output_width]) =
        (tensors.matrix_shape(encoder_name)?, tensors.matrix_shape(decoder_name)?);
    let weights = transposed(&tensors.take(encoder_name, &[width, atoms])?, atoms);
    let activation = Activation::JumpRelu(tensors.take("threshold", &[atoms])?);
    let mut encoder = Encoder::new(weights, tensors.take("b_enc", &[atoms])?, activation);
    encoder.subtracts_offset = false;
    encoder.skip = tensors.has(SKIP).then(|| tensors.take(SKIP, &[width, output_width])).transpose()?;
    encoder.transcodes = encoder.skip.is_some() || output_width != width;

    let (config, mut metadata) = (file.with_file_name(native::CONFIG), Metadata::new());
    if is_second && config.exists() {
        let settings = Settings::read(config)?;
        encoder.transcodes |=
            !settings.value(HOOK_OUT).is_null() && settings.value(HOOK_OUT) != settings.value(HOOK_IN);
        if settings.optional("affine_connection")? == Some(true) && encoder.skip.is_none() {
            return Err(settings.error(format!("`affine_connection` is true, but there is no tensor `{SKIP}`")));
        }
        let names = [("model_name", "model_name"), (HOOK_IN, "hf_hook_name"), (HOOK_OUT, "hf_hook_name_out")];
        metadata = settings.renamed(&names);
    }
    let (decoder, offset) =
        (tensors.take(decoder_name, &[atoms, output_width])?, tensors.take("b_dec", &[output_width])?);
    tensors.finish()?;
    Model::of_encoder(width, encoder, decoder, offset, metadata)
}
