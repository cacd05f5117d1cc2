//! manylane's own checkpoints: `config.json`, and the safetensors files that it names.
//!
//! A tensor file is named after the checksum of its values, so a new one never overwrites one that
//! the current config needs. The config is replaced last, in one rename.

use std::path::Path;

use la_core::dictionary::DictionaryShape;
use la_io::{OutputDir, Tensor};
use serde_json::{Value, json};

use super::reading::{Settings, Tensors};
use crate::curves::{Curve, FEATURES, MAX_HARMONICS};
use crate::model::{Activation, Encoder, Kind};
use crate::{Error, Model, Result};

pub(crate) const CONFIG: &str = "config.json";
const FORMAT: &str = "manylane-dictionary";
/// Version 2 adds transcoders, skip connections and fine-tuning. All else is written as version 1, which every release opens.
const LATEST_VERSION: u64 = 2;
const ROLES: [&str; 2] = ["weights", "optimiser"];

/// A tensor's name, shape and values.
pub(crate) type Part<'a> = (&'static str, Vec<usize>, &'a [f32]);

pub(crate) fn add_to_checksum(checksum: &mut crc32fast::Hasher, values: &[f32]) {
    if cfg!(target_endian = "little") {
        checksum.update(bytemuck::cast_slice(values));
    } else {
        values.iter().for_each(|value| checksum.update(&value.to_le_bytes()));
    }
}

fn file_name(role: &str, checksum: u32) -> String {
    format!("{role}-{checksum:08x}.safetensors")
}

fn is_file_of(role: &str, name: &str) -> bool {
    let digits = name.strip_prefix(role).and_then(|rest| rest.get(1..9));
    digits
        .and_then(|digits| u32::from_str_radix(digits, 16).ok())
        .is_some_and(|checksum| file_name(role, checksum) == name)
}

fn write_parts(out: &mut OutputDir, role: &str, parts: &[Part<'_>]) -> Result<String> {
    let mut checksum = crc32fast::Hasher::new();
    for (name, _, values) in parts {
        if !values.iter().fold(true, |finite, value| finite & value.is_finite()) {
            return Err(Error::invalid(
                "save",
                format!("`{name}` is no longer finite, so the last checkpoint stays; try a lower learning rate"),
            ));
        }
        add_to_checksum(&mut checksum, values);
    }
    let tensors: Vec<_> = parts.iter().map(|(name, shape, values)| Tensor::new(*name, shape, values)).collect();
    let name = file_name(role, checksum.finalize());
    out.write_safetensors(&name, &tensors, &[])?;
    Ok(name)
}

/// Lets `take` read the tensors of the file for `role`, in the order in which they were written.
pub(crate) fn read_parts<R>(
    folder: &Path,
    settings: &Settings,
    role: &str,
    take: impl FnOnce(&mut Tensors) -> Result<R>,
) -> Result<R> {
    let name: String = settings.required(role)?;
    if !is_file_of(role, &name) {
        return Err(settings.error(format!("`{role}` must be a name such as {}", file_name(role, 0))));
    }
    let mut tensors = Tensors::open(&folder.join(&name))?;
    let taken = take(&mut tensors)?;
    if file_name(role, tensors.finish()?) != name {
        return Err(Error::input(
            folder.join(name).display(),
            "it is corrupt: its values do not have the checksum in its name",
        ));
    }
    Ok(taken)
}

/// What a run needs to go on from a model.
pub(crate) struct Progress<'a> {
    pub(crate) record: Value,
    pub(crate) optimiser: &'a [Part<'a>],
    /// The first version of the format whose readers would not misread it.
    pub(crate) version: u64,
}

pub(crate) fn write(folder: &Path, model: &Model, training: Option<Progress<'_>>) -> Result<()> {
    let DictionaryShape { width, blocks, block, .. } = model.shape;
    let (table, harmonics): (Vec<f32>, Vec<f32>);
    let (atoms, output_width) = (model.shape.atoms(), model.output_width());
    let version = training.as_ref().map_or(1, |training| training.version);
    let mut config =
        json!({"format": FORMAT, "version": version, "width": width, "blocks": blocks, "block": block, "k": model.k()});
    let mut parts: Vec<Part<'_>> =
        vec![("decoder", vec![atoms, output_width], &model.decoder), ("offset", vec![output_width], &model.offset)];
    if !model.metadata.is_empty() {
        config["metadata"] = json!(model.metadata);
    }
    match &model.kind {
        Kind::Autoencoder(encoder) => {
            parts.extend([("encoder", vec![atoms, width], &encoder.atoms[..]), ("bias", vec![atoms], &encoder.bias)]);
            config["kind"] = json!(match &encoder.activation {
                Activation::TopK(_) => "topk",
                Activation::Relu => "relu",
                Activation::JumpRelu(thresholds) => {
                    parts.push(("threshold", vec![atoms], thresholds));
                    "jumprelu"
                }
            });
            (config["subtracts_offset"], config["normalisation"]) =
                (json!(encoder.subtracts_offset), json!(encoder.normalisation));
            parts.extend(encoder.skip.iter().map(|skip| ("skip", vec![width, output_width], &skip[..])));
            if encoder.transcodes || encoder.skip.is_some() {
                (config["version"], config["output_width"]) = (json!(2), json!(output_width));
                (config["transcodes"], config["skip"]) = (json!(encoder.transcodes), json!(encoder.skip.is_some()));
            }
        }
        Kind::Frames { coder, curves, .. } => {
            (config["kind"], config["coder"]) = (json!("frames"), json!(coder));
            if !curves.is_empty() {
                let coefficients = |curve: &Option<Curve>| {
                    curve.as_ref().map_or(vec![0.0; FEATURES * block], |curve| curve.coefficients().into())
                };
                table = curves.iter().flat_map(coefficients).collect();
                harmonics = curves.iter().map(|curve| curve.as_ref().map_or(0, Curve::harmonics) as f32).collect();
                parts.extend([
                    ("curves", vec![blocks, FEATURES, block], &table[..]),
                    ("harmonics", vec![blocks], &harmonics),
                ]);
            }
        }
    }

    let mut out = OutputDir::create(folder)?;
    config["weights"] = json!(write_parts(&mut out, "weights", &parts)?);
    if let Some(Progress { record, optimiser, .. }) = training {
        if !optimiser.is_empty() {
            config["optimiser"] = json!(write_parts(&mut out, "optimiser", optimiser)?);
        }
        config["training"] = record;
    }
    out.write(CONFIG, format!("{config}\n"))?;

    // Under the lock, no other writer can replace the config between the look at it and the removal of its files.
    let lock = out.lock()?;
    check_folder(folder)?;
    let earlier = tensor_files(folder);
    out.commit_under(&lock, &[])?;
    for name in earlier.iter().filter(|&name| ROLES.iter().all(|role| config[role] != *name)) {
        // A file that stays wastes only space.
        let _ = std::fs::remove_file(folder.join(name));
    }
    Ok(())
}

/// The names of the tensor files of the checkpoint in `folder`. A file that only looks like one is the user's.
pub(super) fn tensor_files(folder: &Path) -> Vec<String> {
    let Ok(settings) = Settings::read(folder.join(CONFIG)) else { return Vec::new() };
    let named = |role| settings.value(role).as_str().filter(|name| is_file_of(role, name)).map(str::to_owned);
    ROLES.into_iter().filter_map(named).collect()
}

/// Refuses a folder that holds a checkpoint of another format, or the `config.json` of another program.
pub(crate) fn check_folder(folder: &Path) -> Result<()> {
    super::refuse_other_formats(folder, CONFIG)?;
    let path = folder.join(CONFIG);
    if !path.exists() || Settings::read(path.clone()).is_ok_and(|settings| settings.value("format") == FORMAT) {
        return Ok(());
    }
    Err(Error::input(
        path.display(),
        "it belongs to another program, or is truncated or damaged: choose another folder",
    ))
}

/// Reads the model, and returns the config too.
pub(crate) fn read(folder: &Path) -> Result<(Model, Settings)> {
    let settings = Settings::read(folder.join(CONFIG))?;
    if settings.value("format") != FORMAT {
        return Err(settings.error(format!("it is not a manylane checkpoint: `format` is not \"{FORMAT}\"")));
    }
    if !(1..=LATEST_VERSION).contains(&settings.required("version")?) {
        return Err(settings.unsupported("version", "it was written by a newer manylane"));
    }
    let (width, blocks, block) = (settings.size("width")?, settings.size("blocks")?, settings.size("block")?);
    let values = blocks.checked_mul(block).and_then(|atoms| atoms.checked_mul(width));
    let values = values.ok_or_else(|| settings.error("`blocks` × `block` × `width` is more than any file can hold"))?;
    let shape = DictionaryShape::of(values, width, block).map_err(|error| settings.error(error))?;
    check_progress(&settings)?;
    let transcodes = settings.optional("transcodes")? == Some(true) && settings.value("kind") != "frames";
    let output_width = if transcodes { settings.size("output_width")? } else { width };
    let metadata = settings.optional("metadata")?.unwrap_or_default();
    let model = read_parts(folder, &settings, "weights", |tensors| {
        let decoder = tensors.take("decoder", &[shape.atoms(), output_width])?;
        let offset = tensors.take("offset", &[output_width])?;
        let kind = match settings.required::<String>("kind")?.as_str() {
            "frames" => read_frames(&settings, tensors, shape)?,
            kind => {
                let encoder = read_encoder(&settings, tensors, shape, kind)?;
                if transcodes && encoder.subtracts_offset {
                    return Err(settings.unsupported("subtracts_offset", "a transcoder's offset belongs to its output"));
                }
                let has_skip = settings.optional("skip")? == Some(true);
                let skip = has_skip.then(|| tensors.take("skip", &[width, output_width])).transpose()?;
                Kind::Autoencoder(Encoder { transcodes, skip, ..encoder })
            }
        };
        Ok(Model { shape, decoder, offset, kind, metadata })
    })?;
    Ok((model, settings))
}

/// No checksum covers the config, and a resumed run counts on from what it records.
fn check_progress(settings: &Settings) -> Result<()> {
    let record = settings.value("training");
    let impossible = |(key, value): &(&String, &Value)| match key.as_str() {
        // The squared length of a row is finite in `f32`, and a smaller variance is recorded as 1.
        "variance" => value.as_f64().is_some_and(|variance| !(1e-30..1e40).contains(&variance)),
        "steps" if record["steps"].is_u64() => value.as_u64() > record["steps"].as_u64(),
        "epochs" => value.as_u64() > record["epochs"].as_u64(),
        _ => value.as_u64() > Some(u64::MAX / 1024),
    };
    match record["state"].as_object().into_iter().flatten().find(impossible) {
        Some((key, value)) => Err(settings.error(format!("`training.state.{key}` is {value}, which no run reaches"))),
        None => Ok(()),
    }
}

fn read_encoder(settings: &Settings, tensors: &mut Tensors, shape: DictionaryShape, kind: &str) -> Result<Encoder> {
    settings.only("block", &[json!(1)], "an autoencoder has single atoms")?;
    Ok(Encoder {
        atoms: tensors.take("encoder", &[shape.blocks, shape.width])?,
        bias: tensors.take("bias", &[shape.blocks])?,
        activation: match kind {
            "topk" => Activation::TopK(settings.check_k(settings.required("k")?, shape.blocks)?),
            "relu" => Activation::Relu,
            "jumprelu" => Activation::JumpRelu(tensors.take("threshold", &[shape.blocks])?),
            _ => return Err(settings.unsupported("kind", "only \"topk\", \"relu\", \"jumprelu\" and \"frames\" are")),
        },
        subtracts_offset: settings.required("subtracts_offset")?,
        normalisation: settings.required("normalisation")?,
        transcodes: false,
        skip: None,
    })
}

fn read_frames(settings: &Settings, tensors: &mut Tensors, shape: DictionaryShape) -> Result<Kind> {
    let k = settings.check_k(settings.required("k")?, shape.blocks.min(crate::frames::MAX_CODES / shape.block))?;
    let mut curves = Vec::new();
    if tensors.has("curves") {
        let table = tensors.take("curves", &[shape.blocks, FEATURES, shape.block])?;
        for (coefficients, harmonics) in
            table.chunks(FEATURES * shape.block).zip(tensors.take("harmonics", &[shape.blocks])?)
        {
            curves.push(
                (harmonics >= 1.0).then(|| Curve::new((harmonics as usize).min(MAX_HARMONICS), coefficients.into())),
            );
        }
    }
    Ok(Kind::Frames { k, coder: settings.required("coder")?, curves })
}
