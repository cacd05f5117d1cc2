//! The loss and the gradients of an autoencoder or a transcoder, as plain loops in `f64` over every atom.

use std::path::Path;

use la_io::{Archive, OutputDir, Tensor};
use la_sae::{AutoencoderKind, Model};
use serde_json::{Value, json};

use super::naive::{Checked, normal, product, scale};

#[derive(Clone, Copy, Debug)]
pub(super) struct Form {
    pub(super) atoms: usize,
    pub(super) width: usize,
    /// `Some` for a transcoder.
    pub(super) target_width: Option<usize>,
    pub(super) has_skip: bool,
    pub(super) has_unit_decoder: bool,
    pub(super) has_thresholds: bool,
}

/// Each matrix has a row for each atom, but for `skip`, which has one for each column of the input.
pub(super) struct Dense {
    form: Form,
    encoder: Vec<f32>,
    bias: Vec<f32>,
    thresholds: Vec<f32>,
    decoder: Vec<f32>,
    offset: Vec<f32>,
    skip: Vec<f32>,
}

#[derive(Debug, Default)]
pub(super) struct Gradients {
    /// The mean over the rows of the squared errors of all levels.
    pub(super) loss: f64,
    pub(super) mean_active: f64,
    /// The encoder's, bias's, decoder's, offset's and skip's.
    pub(super) parts: [Vec<f64>; 5],
}

fn scaled_normal(seed: u64, count: usize, size: f32) -> Vec<f32> {
    normal(seed, count).into_iter().map(|value| size * value).collect()
}

fn transposed(values: &[f32], columns: usize) -> Vec<f32> {
    (0..columns).flat_map(|column| values[column..].iter().step_by(columns).copied()).collect()
}

fn dot(a: &[f32], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(&a, b)| f64::from(a) * b).sum()
}

fn add<T: Copy + Into<f64>>(sums: &mut [f64], weight: f64, values: &[T]) {
    sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum += weight * value.into());
}

impl Dense {
    pub(super) fn random(form: Form) -> Self {
        let (atoms, width, output_width) = (form.atoms, form.width, form.target_width.unwrap_or(form.width));
        let mut decoder = scaled_normal(2, atoms * output_width, 0.2);
        if form.has_unit_decoder {
            decoder.chunks_mut(output_width).for_each(|atom| scale(atom, 1.0 / product(atom, atom).sqrt()));
        }
        let thresholds = scaled_normal(5, atoms, if form.has_thresholds { 0.5 } else { 0.0 });
        Self {
            form,
            encoder: scaled_normal(1, atoms * width, 1.0 / (width as f32).sqrt()),
            bias: scaled_normal(3, atoms, 0.3),
            thresholds: thresholds.into_iter().map(f32::abs).collect(),
            decoder,
            offset: scaled_normal(4, output_width, 0.5),
            skip: scaled_normal(6, if form.has_skip { width * output_width } else { 0 }, 0.1),
        }
    }

    /// By way of a folder of SAELens.
    pub(super) fn model(&self) -> Checked<Model> {
        let (Form { atoms, width, target_width, has_skip, .. }, output_width) = (self.form, self.offset.len());
        let encoder = transposed(&self.encoder, width);
        let skip = has_skip.then(|| transposed(&self.skip, output_width));
        let mut tensors = vec![
            Tensor::new("W_enc", &[width, atoms], &encoder),
            Tensor::new("b_enc", &[atoms], &self.bias),
            Tensor::new("threshold", &[atoms], &self.thresholds),
            Tensor::new("W_dec", &[atoms, output_width], &self.decoder),
            Tensor::new("b_dec", &[output_width], &self.offset),
        ];
        tensors.extend(skip.iter().map(|skip| Tensor::new("W_skip", &[output_width, width], skip)));
        let architecture = match (target_width, has_skip) {
            (None, _) => "jumprelu",
            (Some(_), false) => "jumprelu_transcoder",
            (Some(_), true) => "jumprelu_skip_transcoder",
        };
        let config = json!({
            "architecture": architecture, "d_in": width, "d_sae": atoms, "d_out": output_width,
            "metadata": {"sae_lens_version": "6.0.0"},
        });
        let folder = tempfile::tempdir()?;
        let mut out = OutputDir::create(&folder)?;
        out.write_safetensors("sae_weights.safetensors", &tensors, &[])?;
        out.write("cfg.json", config.to_string())?;
        out.commit()?;
        Ok(Model::load(&folder)?)
    }

    /// Each row's code for every atom.
    fn codes(&self, inputs: &[Vec<f64>], kind: AutoencoderKind, k: usize) -> Vec<f64> {
        let atoms = || self.encoder.chunks(self.form.width).zip(&self.bias);
        let codes: Vec<f64> =
            inputs.iter().flat_map(|row| atoms().map(|(atom, &bias)| dot(atom, row) + f64::from(bias))).collect();
        let is_topk = kind == AutoencoderKind::TopK;
        let gate = |at: usize| codes[at] - if is_topk { 0.0 } else { f64::from(self.thresholds[at % self.form.atoms]) };
        let (mut places, mut kept): (Vec<usize>, _) = ((0..codes.len()).collect(), vec![0.0; codes.len()]);
        for rivals in places.chunks_mut(if is_topk { self.form.atoms } else { codes.len() }) {
            rivals.sort_by(|&a, &b| gate(b).total_cmp(&gate(a)));
            rivals[..k * rivals.len() / self.form.atoms].iter().for_each(|&at| kept[at] = codes[at].max(0.0));
        }
        kept
    }

    /// Those of the sum over the rows. A transcoder's are for weights that act on the rows less their mean, as in training.
    pub(super) fn gradients(
        &self,
        rows: &[f32],
        targets: &[f32],
        kind: AutoencoderKind,
        k: usize,
        levels: &[usize],
    ) -> Gradients {
        let (Form { atoms, width, target_width, .. }, output_width) = (self.form, self.offset.len());
        let (count, mut mean) = (rows.len() / width, vec![0.0; width]);
        let mut inputs: Vec<Vec<f64>> = rows.chunks(width).map(|row| row.iter().map(|&x| x.into()).collect()).collect();
        match target_width {
            Some(_) => inputs.iter().for_each(|row| add(&mut mean, 1.0 / count as f64, row)),
            None => inputs.iter_mut().for_each(|row| add(row, -1.0, &self.offset)),
        }
        let codes = self.codes(&inputs, kind, k);
        let lengths = [atoms * width, atoms, atoms * output_width, output_width, self.skip.len()];
        let ([mut encoder, mut bias, mut decoder, mut offset, mut skip], mut loss) =
            (lengths.map(|len| vec![0.0; len]), 0.0);
        for ((input, codes), target) in inputs.iter().zip(codes.chunks(atoms)).zip(targets.chunks(output_width)) {
            let centred: Vec<f64> = input.iter().zip(&mean).map(|(x, mean)| x - mean).collect();
            for &level in levels {
                let active = || {
                    codes[..level]
                        .iter()
                        .zip(self.decoder.chunks(output_width))
                        .enumerate()
                        .filter(|(_, (code, _))| **code > 0.0)
                };
                let mut error = vec![0.0; output_width];
                add(&mut error, 1.0, &self.offset);
                add(&mut error, -1.0, target);
                active().for_each(|(_, (&code, atom))| add(&mut error, code, atom));
                self.skip.chunks(output_width).zip(input).for_each(|(row, &x)| add(&mut error, x, row));
                loss += error.iter().map(|value| value * value).sum::<f64>() / count as f64;
                add(&mut offset, 2.0, &error);
                skip.chunks_mut(output_width).zip(&centred).for_each(|(row, x)| add(row, 2.0 * x, &error));
                for (at, (&code, atom)) in active() {
                    let slope = 2.0 * dot(atom, &error);
                    bias[at] += slope;
                    add(&mut encoder[at * width..], slope, &centred);
                    add(&mut decoder[at * output_width..], 2.0 * code, &error);
                    if self.form.has_unit_decoder {
                        add(&mut decoder[at * output_width..], -code * slope, atom);
                    }
                    if target_width.is_none() {
                        add(&mut offset, -slope, &self.encoder[at * width..]);
                    }
                }
            }
        }
        let mean_active = codes.iter().filter(|&&code| code > 0.0).count() as f64 / count as f64;
        Gradients { loss, mean_active, parts: [encoder, bias, decoder, offset, skip] }
    }
}

impl Gradients {
    /// What a checkpoint and its `log.jsonl` hold after one step, when a first moment is a tenth of the gradient.
    pub(super) fn of_first_step(folder: &Path, form: Form) -> Checked<Self> {
        let json = |name: &str| -> Checked<Value> { Ok(serde_json::from_slice(&std::fs::read(folder.join(name))?)?) };
        let (config, entry) = (json("config.json")?, json("log.jsonl")?);
        let (number, state) = (|value: &Value| value.as_f64().unwrap_or(f64::NAN), &config["training"]["state"]);
        let archive = Archive::open(folder.join(config["optimiser"].as_str().unwrap_or_default()))?;
        let read = |name: &str| -> Checked<Vec<f64>> {
            let moments = if archive.contains(name) { archive.array(name)?.read::<f64>()? } else { Vec::new() };
            Ok(moments
                .into_iter()
                .map(|moment| 10.0 * number(&state["batch"]) * number(&state["variance"]) * moment)
                .collect())
        };
        let firsts = |name: &str| -> Checked<Vec<f64>> { Ok(read(name)?.into_iter().step_by(2).collect()) };
        let (atoms, output_width) = (read("atom_moments")?, form.target_width.unwrap_or(form.width));
        let of_atoms = |first: usize, len: usize| {
            atoms.chunks(atoms.len() / form.atoms).flat_map(|own| own[first..][..len].to_vec()).collect()
        };
        let [encoder, decoder] = [of_atoms(0, form.width), of_atoms(2 * form.width, output_width)];
        let parts = [encoder, firsts("bias_moments")?, decoder, firsts("offset_moments")?, firsts("skip_moments")?];
        Ok(Self { loss: number(&entry["loss"]), mean_active: number(&entry["mean_active"]), parts })
    }

    pub(super) fn assert_near(&self, expected: &Self, case: &str) {
        assert!(
            (self.loss - expected.loss).abs() <= 1e-5 * expected.loss,
            "{case}: {} for {}",
            self.loss,
            expected.loss
        );
        assert_eq!(self.mean_active, expected.mean_active, "{case}");
        for (part, (found, expected)) in self.parts.iter().zip(&expected.parts).enumerate() {
            let largest = expected.iter().fold(0.0_f64, |most, value| most.max(value.abs()));
            let is_near =
                found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() <= 1e-4 * largest);
            assert!(is_near && found.len() == expected.len(), "{case}: part {part} of the gradient differs");
        }
    }
}
