//! Inputs that claim a terabyte, under a cap of a gigabyte.

use serde_json::json;

use crate::headers;
use crate::sandbox::{Outcome, Sandbox};

const TERA: u64 = 1 << 40;

/// The other limits end a run that does not refuse, before it takes the machine's time or its disk.
fn capped(sandbox: &Sandbox, arguments: &str) -> Outcome {
    let outcome = sandbox.run_limited(&["-v 1000000", "-t 30", "-f 100000"], arguments);
    assert!(outcome.exit == Some(0) || sandbox.listing("o").is_empty(), "{arguments}: {outcome:#?}");
    outcome
}

fn with_small_inputs() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_npy("d.npy", &[1, 64], &[1.0_f32; 64]);
    sandbox.write("m.toml", "times = [0, 1]\n[states]\ny = { start = 0, rate = 1 }");
    sandbox
}

#[test]
fn an_array_header_is_refused_by_every_command() {
    let sandbox = with_small_inputs();
    sandbox.write("h_tb.npy", headers::npy(&[1 << 26, 64, 64]));
    sandbox.write_npz("x.npz", &["h_tb.npy"]);
    sandbox.write("x.safetensors", headers::safetensors(&[("h_tb", &[1 << 26, 64, 64])]).0);
    for (file, archive) in [("h_tb.npy", false), ("x.npz", true), ("x.safetensors", true)] {
        let commands = [
            "route --rows X --dictionary d.npy --k 1 --out o",
            "route --rows d.npy --dictionary X --k 1 --out o",
            "train --rows X --atoms 1 --k 1 --out o",
            "eval --rows X --dictionary none",
            "solve --matrix X --rhs d.npy --out o",
        ];
        for command in commands.into_iter().chain(archive.then_some("arrow --systems X --out o")) {
            capped(&sandbox, &command.replace('X', file)).refused(file).says("1099511627776 bytes, but 0 follow");
        }
    }
}

#[test]
fn the_length_of_a_header_or_of_a_member_is_refused() {
    let sandbox = with_small_inputs();
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    archive.start_file("x.npy", zip::write::SimpleFileOptions::default().large_file(true)).unwrap();
    std::io::Write::write_all(&mut archive, &headers::npy(&[1 << 32, 64])).unwrap();
    let mut npz = archive.finish().unwrap().into_inner();
    // The unpacked size comes first in the ZIP64 field, which follows the member's name.
    let header_len = headers::npy(&[1 << 32, 64]).len() as u64;
    for at in (0..npz.len()).filter(|&at| npz[at..].starts_with(b"x.npy\x01\x00")).collect::<Vec<_>>() {
        npz[at + 9..][..8].copy_from_slice(&(TERA + header_len).to_le_bytes());
    }
    for (file, cause) in [
        (npz, "x:x: claims 1099511627"),
        ([&TERA.to_le_bytes()[..], b"{}"].concat(), "x: the safetensors header claims 1099511627776 bytes"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".to_vec(), "x: the .npy header claims 4294967295 bytes"),
    ] {
        sandbox.write("x", file);
        capped(&sandbox, "route --rows x --dictionary d.npy --k 1 --out o").refused(cause);
    }
}

/// Deflate could just expand the member's 2 MiB to the 2 GiB that it claims.
#[test]
fn a_compressed_member_is_unpacked_before_its_size_is_believed() {
    let (sandbox, header) = (with_small_inputs(), headers::npy(&[1 << 23, 64]));
    let step = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    let noise = std::iter::successors(Some(1), step).map(|state| (state >> 56) as u8).take(1 << 21);
    sandbox.write("x.npy", header.iter().copied().chain(noise).collect::<Vec<_>>());
    sandbox.write_npz("x.npz", &["x.npy"]);
    let mut file = std::fs::read(sandbox.path("x.npz")).unwrap();
    let directory = file.windows(4).rposition(|bytes| bytes == b"PK\x01\x02").unwrap();
    for at in [22, directory + 24] {
        file[at..][..4].copy_from_slice(&(header.len() as u32 + (1 << 31)).to_le_bytes());
    }
    sandbox.write("x.npz", file);
    capped(&sandbox, "route --rows d.npy --dictionary x.npz --k 1 --out o").refused("x.npz:x: cannot be unpacked");
}

#[test]
fn the_sizes_in_a_config_are_refused() {
    let sandbox = with_small_inputs();
    sandbox.run("train --rows d.npy --atoms 2 --k 1 --out manylane").exits(0);
    for format in ["sparsify", "saelens"] {
        sandbox.run(&format!("export --dictionary manylane --format {format} --out {format}")).exits(0);
    }
    for (folder, config, keys) in [
        ("manylane", "config.json", ["blocks", "width"]),
        ("sparsify", "cfg.json", ["num_latents", "d_in"]),
        ("saelens", "cfg.json", ["d_sae", "d_in"]),
    ] {
        let config = format!("{folder}/{config}");
        let mut values: serde_json::Value = serde_json::from_str(&sandbox.text(&config)).unwrap();
        keys.iter().for_each(|&key| values[key] = json!(1 << 19));
        sandbox.write(&config, values.to_string());
        capped(&sandbox, &format!("eval --rows d.npy --dictionary {folder}"))
            .refused(folder)
            .says("must be [524288, 524288]");
    }
    let tensors = ["W_enc", "W_dec"].map(|name| (name, &[1 << 19, 1 << 19][..]));
    sandbox.write("gemma/params.safetensors", headers::safetensors(&tensors).0);
    capped(&sandbox, "export --dictionary gemma --format npy --out o").refused("2199023255552 bytes, but 0 follow");
}

#[test]
fn counts_on_the_command_line_are_refused() {
    let sandbox = with_small_inputs();
    capped(&sandbox, "ode --model m.toml --sweep y=0:1:1e12 --out o").refused("--sweep: there may be at most");
    capped(&sandbox, "train --rows d.npy --atoms 1099511627776 --k 1 --out o").refused("past the limit");
    capped(&sandbox, "train --rows d.npy --atoms 2147483648 --k 1 --out o").exits(4).says("out of host memory");
    let times: Vec<_> = (0..100_000).collect();
    sandbox.write("m.toml", format!("times = {times:?}\n[states]\ny = {{ start = 0, rate = 1 }}"));
    capped(&sandbox, "ode --model m.toml --sweep y=0:1:6e10 --out o")
        .exits(4)
        .says("o/y.npy: it needs 48000000000000000 bytes");
}

#[test]
fn a_huge_file_of_another_kind_is_not_read_whole() {
    let sandbox = with_small_inputs();
    sandbox.write_sparse("x.npy", &headers::npy(&[1 << 24, 64]), 1 << 32);
    sandbox.write_sparse("zeros", &[], 1 << 32);
    capped(&sandbox, "fit --data x.npy --model y=a --start a=0").refused("x.npy: is a .npy array");
    capped(&sandbox, "ode --model m.toml --parameters zeros --out o").refused("zeros: is not a text file");
    capped(&sandbox, "ode --model zeros --out o").refused("zeros: a model file may have at most 64 MiB");
}

/// An array with an axis of length 0 has no bytes, so its file cannot contradict the other axes.
#[test]
fn an_empty_array_with_a_huge_axis_costs_nothing() {
    let sandbox = with_small_inputs();
    sandbox.write("wide.npy", headers::npy(&[0, TERA]));
    sandbox.write("long.npy", headers::npy(&[TERA, 0]));
    sandbox.write("square.npy", headers::npy(&[0, 1 << 20, 1 << 20]));
    sandbox.write("sides.npy", headers::npy(&[0, 1 << 20]));
    capped(&sandbox, "route --rows long.npy --dictionary d.npy --k 1 --out o").refused("long.npy: has shape");
    capped(&sandbox, "train --rows wide.npy --atoms 1 --k 1 --out o").refused("the width is 1099511627776");

    let (header, _) = headers::safetensors(&[
        ("offsets", &[2]),
        ("h_tt", &[TERA, 0, 0]),
        ("h_tb", &[TERA, 0, 0]),
        ("g_t", &[TERA, 0]),
        ("h_bb", &[1, 0, 0]),
        ("g_b", &[1, 0]),
    ]);
    sandbox.write("s", [&header[..], &[0; 4], &(TERA as f32).to_le_bytes()].concat());
    capped(&sandbox, "arrow --systems s --out p").exits(0).prints("1099511627776");

    capped(&sandbox, "solve --matrix square.npy --rhs sides.npy --out p").exits(0);
    assert_eq!(sandbox.array("p/x.npy").0, [0, 1 << 20]);
    capped(&sandbox, "route --rows wide.npy --dictionary wide.npy --k 1 --out p").exits(0);
    assert_eq!(sandbox.array("p/status.npy").0, [0]);
}

#[test]
fn running_out_of_memory_exits_with_4() {
    let sandbox = Sandbox::new();
    sandbox.write("m.toml", format!("times = [{}]\n[states]\ny = {{ start = 0, rate = 1 }}", "0,".repeat(1 << 23)));
    sandbox.run_limited(&["-v 400000"], "ode --model m.toml --out o").exits(4).says("memory ran out");
}
