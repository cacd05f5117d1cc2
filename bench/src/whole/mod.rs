//! Whole jobs, transfers included, by the wall clock: the choice of backend, growth, and start-up.

mod jobs;

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Instant;

use manylane::{Context, Cuda, Job, Policy, Runner};
use serde_json::json;

use self::jobs::{KINDS, Sample};
use crate::harness::{Backend, Bench, Group, Outcome, wall_median_ms};
use crate::memory::ResidentPeak;

pub(crate) const GROUPS: &[Group] = &[
    Group { name: "policy", run: policy },
    Group { name: "growth", run: growth },
    Group { name: "first-result", run: first_result },
    Group { name: "start-up", run: start_up },
];

/// Each policy at sizes about three times apart, with the GPU open and every core in use.
fn policy(bench: &Bench) -> Outcome {
    const ROUNDS: usize = 3;
    if matches!(bench.backend, Backend::Cpu(_)) {
        return Ok(());
    }
    let policies = [("cpu", Policy::Off), ("cuda", Policy::Required), ("manylane", Policy::Auto)];
    let runners = policies.map(|(name, policy)| (name, Runner::new(policy)));
    runners[2].1.cuda()?;
    for (kind, [least, most], make) in KINDS {
        let decades = std::iter::successors(Some(least), |size| Some(10 * size));
        for size in decades.flat_map(|size| [size, 3 * size]).take_while(|&size| size <= most) {
            let case = format!("policy/{kind}{size}");
            if bench.wants(&case) {
                let (sample, repeats) = (make(size)?, if 10 * size < most { 9 } else { 1 });
                let mut best = [f64::INFINITY; 3];
                // The policies take turns, so that a busy spell on the host favours none.
                for turn in (0..runners.len()).cycle().take(ROUNDS * runners.len()) {
                    best[turn] = best[turn].min(wall_median_ms(repeats, || runners[turn].1.run(&sample)?.output)?);
                }
                for ((name, runner), ms) in runners.iter().zip(best) {
                    bench.report(&case, name, ms, json!({"backend": runner.backend((&sample).work())?.to_string()}));
                }
            }
        }
    }
    Ok(())
}

/// Time and peak memory at each kind's largest size, over those at a tenth of it.
fn growth(bench: &Bench) -> Outcome {
    fn time<C: Context>(context: &C, sample: &Sample) -> Outcome<f64> {
        wall_median_ms(3, || sample.run(context))
    }
    let measure = |sample: &Sample| -> Outcome<_> {
        Ok(match &bench.backend {
            Backend::Cpu(cpu) => {
                let peak = ResidentPeak::from_now();
                (time(cpu, sample)?, peak.bytes())
            }
            Backend::Cuda(cuda) => {
                let fresh = Cuda::new(cuda.info().ordinal)?;
                (time(&fresh, sample)?, Some(fresh.peak_memory()))
            }
        })
    };
    for (kind, [_, most], make) in KINDS {
        let case = format!("growth/{kind}{most}");
        if bench.wants(&case) {
            let ((tenth_ms, tenth_bytes), (ms, bytes)) = (measure(&make(most / 10)?)?, measure(&make(most)?)?);
            let more = json!({"peak_bytes": bytes, "tenth_ms": tenth_ms, "tenth_peak_bytes": tenth_bytes});
            bench.report(&case, "manylane", ms, more);
        }
    }
    Ok(())
}

/// One small job, once.
fn first_result(bench: &Bench) -> Outcome {
    let (start, sample) = (Instant::now(), KINDS[0].2(1000)?);
    match &bench.backend {
        Backend::Cpu(cpu) => sample.run(cpu)?,
        Backend::Cuda(cuda) => sample.run(cuda)?,
    };
    bench.report("first-result", "manylane", start.elapsed().as_secs_f64() * 1e3, json!({}));
    Ok(())
}

/// From starting a process until it prints its first result. An earlier one warms the kernel cache.
fn start_up(bench: &Bench) -> Outcome {
    let backend = if matches!(bench.backend, Backend::Cuda(_)) { "cuda" } else { "cpu" };
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["--backend", backend, "first-result"]).stdout(Stdio::piped());
    let mut times = Vec::new();
    for _ in 0..4 {
        let (start, mut child) = (Instant::now(), command.spawn()?);
        let line = BufReader::new(child.stdout.take().ok_or("no pipe")?).lines().nth(1);
        times.push(start.elapsed().as_secs_f64() * 1e3);
        if !child.wait()?.success() || line.is_none() {
            return Err("the process gave no result".into());
        }
    }
    times[1..].sort_by(f64::total_cmp);
    bench.report("start-up", "manylane", times[2], json!({}));
    Ok(())
}
