//! Gated autoencoders, which are JumpReLU ones up to rounding.

use super::reading::Tensors;
use crate::Result;
use crate::model::{Activation, Encoder};

/// With `p` a row's product with an atom, the code is `max(exp(r_mag)·p + b_mag, 0)` where `p + b_gate > 0`. That test
/// holds where the code exceeds `b_mag − exp(r_mag)·b_gate`. The encoder's bias must be `b_mag`.
pub(super) fn fold(encoder: &mut Encoder, tensors: &mut Tensors, gate_bias: &str) -> Result<()> {
    let atoms = encoder.bias.len();
    let (gate_biases, logarithms) = (tensors.take(gate_bias, &[atoms])?, tensors.take("r_mag", &[atoms])?);
    let (width, mut thresholds) = (encoder.atoms.len() / atoms, Vec::new());
    for (k, atom) in encoder.atoms.chunks_exact_mut(width).enumerate() {
        let scale = f64::from(logarithms[k]).exp();
        atom.iter_mut().for_each(|value| *value = (f64::from(*value) * scale) as f32);
        thresholds.push((f64::from(encoder.bias[k]) - scale * f64::from(gate_biases[k])).max(0.0) as f32);
    }
    if !encoder.atoms.iter().chain(&thresholds).all(|value| value.is_finite()) {
        return Err(tensors.error("`r_mag` is so large that the weights overflow"));
    }
    encoder.activation = Activation::JumpRelu(thresholds);
    Ok(())
}
