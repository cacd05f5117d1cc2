//! Dropping the frames that would be missed least, which merges duplicates.
//!
//! A frame's worth is what its uses would lose by moving to their runners-up. Copies are each
//! other's runners-up, so all but one are worth nothing, however much energy they carry.

use la_core::{Buffer, Context, Result};

use super::{Frames, Search, code, split};

/// The frames remembered for each use. One that has outlived them all counts its whole gate.
const RIVALS: usize = 6;

/// For each use, its rivals' numbers and gates, best first.
struct Contests {
    rivals: usize,
    frames: Vec<u32>,
    gates: Vec<f32>,
}

/// A frame that could take a use.
#[derive(Clone, Copy)]
struct Rival {
    frame: usize,
    squared_gate: f64,
}

/// Keeps `keep` of `frames`, in their order.
pub(crate) fn prune<C: Context>(
    frames: &mut Frames,
    keep: usize,
    rows: &Buffer<f32, C>,
    k: usize,
    search: Search,
) -> Result<()> {
    let (atoms, shape) = (frames.on(rows.context())?, frames.shape());
    let mut contests = Contests { rivals: RIVALS.min(shape.blocks), frames: Vec::new(), gates: Vec::new() };
    for chunk in split(rows, shape, k) {
        let chunk = chunk?;
        let coded = code(&atoms, &chunk, k, search)?;
        let codes = coded.codes.to_vec()?;
        for slot in 0..k {
            let mut others = codes.clone();
            others.chunks_exact_mut(shape.block).skip(slot).step_by(k).for_each(|code| code.fill(0.0));
            let alone = coded.selection()?.residual(&chunk, &Buffer::from_vec(rows.context(), others)?, None)?;
            let routed = atoms.route(&alone, RIVALS)?;
            contests.frames.extend(routed.indices().to_vec()?);
            contests.gates.extend(routed.gates().to_vec()?);
        }
    }
    let kept = frames.values.chunks_exact(shape.block * shape.width).zip(contests.survivors(shape.blocks, keep));
    frames.values = kept.filter(|(_, alive)| *alive).flat_map(|(frame, _)| frame).copied().collect();
    Ok(())
}

impl Contests {
    /// The two best living rivals of a use.
    fn leaders(&self, contest: usize, alive: &[bool]) -> [Option<Rival>; 2] {
        let rivals = (contest * self.rivals..)
            .take(self.rivals)
            .map(|at| Rival { frame: self.frames[at] as usize, squared_gate: f64::from(self.gates[at]).powi(2) });
        let mut living = rivals.filter(|rival| alive.get(rival.frame) == Some(&true));
        [living.next(), living.next()]
    }

    fn survivors(&self, count: usize, keep: usize) -> Vec<bool> {
        let (mut alive, mut worth, mut watchers) =
            (vec![true; count], vec![0.0; count], vec![Vec::<u32>::new(); count]);
        let credit = |worth: &mut [f64], [best, second]: [Option<Rival>; 2], sign: f64| {
            if let Some(best) = best {
                worth[best.frame] += sign * (best.squared_gate - second.map_or(0.0, |second| second.squared_gate));
            }
        };
        for contest in 0..self.frames.len() / self.rivals {
            let leaders = self.leaders(contest, &alive);
            credit(&mut worth, leaders, 1.0);
            leaders.into_iter().flatten().for_each(|leader| watchers[leader.frame].push(contest as u32));
        }
        for _ in keep..count {
            let Some(victim) = (0..count).filter(|&frame| alive[frame]).min_by(|&a, &b| worth[a].total_cmp(&worth[b]))
            else {
                break;
            };
            let affected = std::mem::take(&mut watchers[victim]);
            affected.iter().for_each(|&contest| credit(&mut worth, self.leaders(contest as usize, &alive), -1.0));
            alive[victim] = false;
            for contest in affected {
                let leaders = self.leaders(contest as usize, &alive);
                credit(&mut worth, leaders, 1.0);
                // Whichever leader was lost, the second is the newcomer.
                leaders[1].into_iter().for_each(|newcomer| watchers[newcomer.frame].push(contest));
            }
        }
        alive
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strong_copies_go_before_a_weak_frame_that_has_no_rival() {
        let frames = vec![0, 1, 2, /**/ 1, 2, 0, /**/ 2, 0, 1, /**/ 3, 0, 1];
        let gates = vec![9.0, 8.99, 8.98, /**/ 9.0, 8.98, 8.97, /**/ 9.0, 8.9, 8.8, /**/ 2.0, 0.1, 0.1];
        let contests = Contests { rivals: 3, frames, gates };
        assert_eq!(contests.survivors(4, 2), [false, false, true, true]);
        assert_eq!(contests.survivors(4, 1), [false, false, true, false]);
    }
}
