//! The dictionary cases: routing, its working memory, and a training step.

use la_core::dictionary::host;
use manylane::sae::{AutoencoderKind, Dictionary, DictionaryBuilder, Routing, Training};
use manylane::{Buffer, Context};
use rayon::prelude::*;
use serde_json::json;

use crate::harness::{Backend, Bench, Group, Outcome, normal};
use crate::memory::ResidentPeak;

pub(crate) const GROUPS: &[Group] = &[
    Group { name: "route", run: route },
    Group { name: "route-memory", run: memory },
    Group { name: "train", run: train },
];

/// Rows, width, atoms, block size and k.
type Sizes = [usize; 5];

const GPU_ROUTES: [Sizes; 4] =
    [[8192, 768, 32_768, 1, 32], [8192, 768, 32_768, 4, 16], [4096, 4096, 131_072, 2, 64], [256, 64, 16_384, 2, 6]];
const CPU_ROUTES: [Sizes; 3] = [[2048, 768, 32_768, 1, 32], [2048, 768, 32_768, 4, 16], [256, 64, 16_384, 2, 6]];

/// Random lines of unit length.
fn unit_atoms(count: usize, width: usize) -> Vec<f32> {
    let mut atoms = vec![0.0; count * width];
    atoms.par_chunks_mut(width).enumerate().for_each(|(seed, atom)| {
        atom.copy_from_slice(&normal(1 + seed as u64, width));
        host::normalise(atom);
    });
    atoms
}

fn case_name(group: &str, [rows, width, atoms, block, k]: Sizes) -> String {
    format!("{group}/m{rows}/p{width}/atoms{atoms}/b{block}/k{k}")
}

fn route(bench: &Bench) -> Outcome {
    match &bench.backend {
        Backend::Cpu(cpu) => route_on(bench, cpu, &CPU_ROUTES),
        Backend::Cuda(cuda) => route_on(bench, cuda, &GPU_ROUTES),
    }
}

/// Random rows, rows of zeros, and then real ones if `MANYLANE_ROWS` and `MANYLANE_DICTIONARY` name arrays.
fn route_on<C: Context>(bench: &Bench, context: &C, cases: &[Sizes]) -> Outcome {
    for &sizes @ [rows, width, atoms, ..] in cases.iter().filter(|&&sizes| bench.wants(&case_name("route", sizes))) {
        time_route(bench, context, ("route", sizes), &normal(0, rows * width), unit_atoms(atoms, width))?;
    }
    let sizes @ [rows, width, atoms, ..] = cases[0];
    if bench.wants(&case_name("route-zero", sizes)) {
        time_route(bench, context, ("route-zero", sizes), &vec![0.0; rows * width], unit_atoms(atoms, width))?;
    }
    let (Some(rows), Some(atoms)) = (std::env::var_os("MANYLANE_ROWS"), std::env::var_os("MANYLANE_DICTIONARY")) else {
        return Ok(());
    };
    let (rows, atoms) = (la_io::Array::open(rows)?.into_rows()?, la_io::Array::open(atoms)?.into_rows()?);
    for &[count, _, most, block, k] in &cases[..2] {
        let sizes = [count, rows.width(), most.min(atoms.count()) / block * block, block, k];
        if bench.wants(&case_name("route-real", sizes)) {
            let repeated: Vec<f32> =
                rows.read(0..count.min(rows.count()))?.into_iter().cycle().take(count * rows.width()).collect();
            time_route(bench, context, ("route-real", sizes), &repeated, atoms.read(0..sizes[2])?)?;
            if !cases.contains(&sizes) {
                let random = normal(0, repeated.len());
                time_route(bench, context, ("route", sizes), &random, unit_atoms(sizes[2], rows.width()))?;
            }
        }
    }
    Ok(())
}

fn time_route<C: Context>(
    bench: &Bench,
    context: &C,
    (group, sizes): (&str, Sizes),
    rows: &[f32],
    atoms: Vec<f32>,
) -> Outcome {
    let [_, width, count, block, k] = sizes;
    let operations = 2 * rows.len() * count;
    let dictionary = DictionaryBuilder::new(width).block(block).build(context, atoms)?;
    let resident = Buffer::from_slice(context, rows)?;
    let ms = bench.median_ms(7, || dictionary.route_resident(&resident, k))?;
    let candidates = Routing::read(&dictionary.route_resident(&resident, k)?)?.mean_candidates();
    let more = json!({"candidates_per_row": (candidates * 10.0).round() / 10.0, "f16_operations": operations});
    bench.report(&case_name(group, sizes), "manylane", ms, more);
    Ok(())
}

/// What routing 8,192 rows against a million atoms needs beyond the dictionary and its screening copy.
fn memory(bench: &Bench) -> Outcome {
    const SIZES: Sizes = [8192, 768, 1 << 20, 1, 32];
    /// `watch` is called once the dictionary is resident, and what it returns gives the rise since.
    fn measure<C: Context, R: Fn() -> Option<usize>>(bench: &Bench, context: &C, watch: impl Fn() -> R) -> Outcome {
        let [rows, width, atoms, _, k] = SIZES;
        let dictionary = Dictionary::new(context, unit_atoms(atoms, width), width)?;
        let rise = watch();
        let (rows, start) = (normal(0, rows * width), std::time::Instant::now());
        let candidates = dictionary.route(&rows, k)?.mean_candidates();
        let ms = start.elapsed().as_secs_f64() * 1e3;
        let more = json!({"working_bytes": rise(), "candidates_per_row": candidates.round()});
        bench.report(&case_name("route-memory", SIZES), "manylane", ms, more);
        Ok(())
    }
    match &bench.backend {
        _ if !bench.wants(&case_name("route-memory", SIZES)) => Ok(()),
        Backend::Cpu(cpu) => measure(bench, cpu, || {
            let peak = ResidentPeak::from_now();
            move || peak.bytes()
        }),
        Backend::Cuda(cuda) => {
            let fresh = &manylane::Cuda::new(cuda.info().ordinal)?;
            measure(bench, fresh, || {
                let before = fresh.peak_memory();
                move || Some(fresh.peak_memory() - before)
            })
        }
    }
}

/// Whole steps of a trainer on resident rows, each of which returns its loss.
///
/// `train` takes turns among random batches, and `train-real` among those of `MANYLANE_ROWS`.
fn train(bench: &Bench) -> Outcome {
    const SIZES: Sizes = [8192, 768, 32_768, 1, 32];
    const BATCHES: usize = 16;
    /// The steps before the timed ones, which let the rows' numbers of codes spread out as they do in a run.
    const SETTLING_STEPS: usize = 50;
    fn steps<C: Context>(bench: &Bench, context: &C, settling: usize, repeats: usize) -> Outcome {
        let [rows, width, atoms, _, k] = SIZES;
        let random = |seed: usize| Buffer::from_vec(context, normal::<f32>(seed as u64, rows * width));
        let mut sources = vec![("train", (0..BATCHES).map(random).collect::<Result<Vec<_>, _>>()?)];
        if let Some(path) = std::env::var_os("MANYLANE_ROWS") {
            let real = la_io::Array::open(path)?.into_rows()?;
            let real: Vec<f32> = real.read(0..real.count().min(BATCHES * rows))?;
            let filled =
                |batch: &[f32]| Buffer::from_vec(context, batch.iter().copied().cycle().take(rows * width).collect());
            sources.push(("train-real", real.chunks(rows * width).map(filled).collect::<Result<_, _>>()?));
        }
        let (plain, targets) = (Training::new(atoms, k), random(BATCHES)?);
        let kinds = [
            ("", plain.clone(), None),
            ("/batchtopk", plain.clone().kind(AutoencoderKind::BatchTopK), None),
            ("/matryoshka", plain.clone().kind(AutoencoderKind::Matryoshka), None),
            ("/transcoder", plain.clone(), Some(&targets)),
            ("/skip-transcoder", plain.skip(true), Some(&targets)),
        ];
        for (group, batches) in &sources {
            for (kind, training, targets) in &kinds {
                let case = format!("{group}/m{rows}/p{width}/atoms{atoms}/k{k}{kind}");
                if !bench.wants(&case) {
                    continue;
                }
                let mut trainer = training.trainer(context, width, 10_000)?;
                let mut step = || trainer.step_resident(&batches[trainer.steps_done() % batches.len()], *targets);
                (0..settling).try_for_each(|_| step().map(drop))?;
                let ms = bench.median_ms(repeats, step)?;
                // Adam reads and writes two matrices of weights and their two moments.
                let more = json!({"f16_operations": 2 * rows * width * atoms, "bytes": 2 * 6 * 4 * atoms * width});
                bench.report(&case, "manylane", ms, more);
            }
        }
        Ok(())
    }
    match &bench.backend {
        Backend::Cpu(cpu) => steps(bench, cpu, 1, 3),
        Backend::Cuda(cuda) => steps(bench, cuda, SETTLING_STEPS, 9),
    }
}
