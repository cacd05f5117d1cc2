//! The lane programs that cut routed lists short, and pack what is left. Each list is sorted, best first.

use la_core::dictionary::{Codes, KeptCodes, Ragged};
use la_core::program::build::{Builder, Input, Int, Interface, Launch, Output, Program, Uniform};
use la_core::program::{Condition, Expr};
use la_core::{Buffer, Context, Result};
use once_cell::sync::OnceCell;

/// How much of a list is kept.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Tally {
    /// The number of entries, or NaN for a row that failed to route.
    pub(super) count: f32,
    /// The gate of the last, or infinity.
    pub(super) least: f32,
}

/// The first number below `len` of which `holds` is false, or `len`. It must hold of none after that.
fn partition_point(b: &Builder, len: Int, holds: impl FnOnce(Int) -> Condition) -> Int {
    let (low, high) = (b.var_int(0), b.var_int(len));
    b.repeat_while(
        64,
        || low.get().lt(high.get()),
        |_| {
            let middle = (low.get() + high.get()) / 2;
            let is_before = holds(middle);
            low.set(Int::select(is_before, middle + 1, low.get()));
            high.set(Int::select(is_before, high.get(), middle));
        },
    );
    low.get()
}

fn write_tally(tally: Output, has_failed: Condition, count: Int, gate: impl FnOnce(Int) -> Expr) {
    tally.set(0, has_failed.select(f64::NAN, count.to_real()));
    tally.set(1, count.gt(0).select(gate((count - 1).max(0)), f64::INFINITY));
}

/// A [`Tally`] for each row, of its gates above the one value of `cut`.
pub(super) fn count_above<C: Context>(routed: &Codes<C>, cut: &Buffer<f32, C>) -> Result<Buffer<f32, C>> {
    struct Counting {
        program: Program,
        gates: Input,
        cut: Input,
        tally: Output,
    }
    static COUNTING: OnceCell<Counting> = OnceCell::new();
    let counting = COUNTING.get_or_try_init(|| -> Result<_> {
        let mut interface = Interface::new();
        let (gates, cut, tally) = (interface.input("gates"), interface.input("cut"), interface.output("tally"));
        let program = Program::build(&interface, |b| {
            let count = partition_point(b, gates.length(), |slot| gates.get(slot).gt(cut.get(0)));
            write_tally(tally, gates.get(0).is_nan(), count, |slot| gates.get(slot));
        })?;
        Ok(Counting { program, gates, cut, tally })
    })?;
    let mut tallies = Buffer::scratch(cut.context(), 2 * routed.rows())?;
    Launch::<f32, C>::new(&counting.program, cut.context(), routed.rows())
        .input_buffer(counting.gates, routed.gates(), routed.rows())
        .input_buffer(counting.cut, cut, 1)
        .output_buffer(counting.tally, &mut tallies)
        .run()?;
    Ok(tallies)
}

/// A [`Tally`] for each row, of those in `own` that are among the `k` best of all ranks.
///
/// `gates` has each rank's gates in turn. A tie goes to the lower rank, whose atoms come first.
pub(super) fn count_among_best<C: Context>(
    own: &Codes<C>,
    gates: &Buffer<f32, C>,
    rank: usize,
) -> Result<Buffer<f32, C>> {
    struct Merging {
        program: Program,
        gates: Input,
        rows: Uniform<Int>,
        k: Uniform<Int>,
        rank: Uniform<Int>,
        tally: Output,
    }
    static MERGING: OnceCell<Merging> = OnceCell::new();
    let merging = MERGING.get_or_try_init(|| -> Result<_> {
        let mut interface = Interface::new();
        let (gates, tally) = (interface.input("gates"), interface.output("tally"));
        let [rows, k, rank] = ["rows", "k", "rank"].map(|name| interface.uniform_int(name));
        let program = Program::build(&interface, |b| {
            let (lane, rows, k, own) = (b.lane(), rows.get(), k.get(), rank.get());
            let (gate, ranks) =
                (|rank: Int, slot: Int| gates.get((rank * rows + lane) * k + slot), gates.length() / (rows * k));
            let count = partition_point(b, k, |slot| {
                let (own_gate, ahead) = (gate(own, slot), b.var_int(0));
                b.for_range(0, ranks, |other| {
                    let better = partition_point(b, k, |at| {
                        gate(other, at).gt(own_gate) | gate(other, at).eq(own_gate) & other.lt(own)
                    });
                    ahead.set(ahead.get() + Int::select(other.eq(own), slot, better));
                });
                ahead.get().lt(k)
            });
            write_tally(tally, gate(own, 0.into()).is_nan(), count, |slot| gate(own, slot));
        })?;
        Ok(Merging { program, gates, rows, k, rank, tally })
    })?;
    let mut tallies = Buffer::scratch(gates.context(), 2 * own.rows())?;
    Launch::<f32, C>::new(&merging.program, gates.context(), own.rows())
        .input_buffer(merging.gates, gates, 1)
        .uniform_int(merging.rows, own.rows())
        .uniform_int(merging.k, own.k())
        .uniform_int(merging.rank, rank)
        .output_buffer(merging.tally, &mut tallies)
        .run()?;
    Ok(tallies)
}

/// The part of a list that a row keeps.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub(super) first: usize,
    pub(super) count: usize,
}

/// Copies each row's span of `indices` and `gates`. A code is its gate plus its atom's margin.
pub(super) fn pack<C: Context>(
    spans: &[Span],
    indices: &Buffer<u32, C>,
    gates: &Buffer<f32, C>,
    margins: Option<&Buffer<f32, C>>,
) -> Result<KeptCodes<C>> {
    struct Packing {
        program: Program,
        starts: Input<u32>,
        firsts: Input<u32>,
        indices: Input<u32>,
        gates: Input,
        margins: Input,
        kept_index: Output<u32>,
        kept_code: Output,
        owner: Output<u32>,
    }
    static PACKING: OnceCell<Packing> = OnceCell::new();
    let packing = PACKING.get_or_try_init(|| -> Result<_> {
        let mut interface = Interface::new();
        let [starts, firsts, indices] = ["starts", "firsts", "indices"].map(|name| interface.input_of::<u32>(name));
        let (gates, margins) = (interface.input("gates"), interface.input("margins"));
        let [kept_index, owner] = ["kept index", "owner"].map(|name| interface.output_of::<u32>(name));
        let kept_code = interface.output("kept code");
        let program = Program::build(&interface, |b| {
            let place = b.lane();
            let row = partition_point(b, firsts.length(), |row| starts.get(row + 1).le(place));
            let source = firsts.get(row) + place - starts.get(row);
            let atom = indices.get(source);
            owner.set(0, row);
            kept_index.set(0, atom);
            kept_code.set(0, gates.get(source) + margins.length().gt(0).select(margins.get(atom), 0.0));
        })?;
        Ok(Packing { program, starts, firsts, indices, gates, margins, kept_index, kept_code, owner })
    })?;

    let context = gates.context();
    la_core::backend::check::limit("train", "the number of codes in a batch", 1 << 31, gates.len())?;
    let mut starts = vec![0];
    spans.iter().for_each(|span| starts.push(starts[starts.len() - 1] + span.count as u32));
    let (places, no_margins) = (starts[spans.len()] as usize, Buffer::scratch(context, 0)?);
    let firsts = Buffer::from_vec(context, spans.iter().map(|span| span.first as u32).collect())?;
    let mut ragged = Ragged { starts: Buffer::from_vec(context, starts)?, owners: Buffer::scratch(context, places)? };
    let (mut kept_indices, mut codes) = (Buffer::scratch(context, places)?, Buffer::scratch(context, places)?);
    Launch::<f32, C>::new(&packing.program, context, places)
        .input_buffer(packing.starts, &ragged.starts, 1)
        .input_buffer(packing.firsts, &firsts, 1)
        .input_buffer(packing.indices, indices, 1)
        .input_buffer(packing.gates, gates, 1)
        .input_buffer(packing.margins, margins.unwrap_or(&no_margins), 1)
        .output_buffer(packing.kept_index, &mut kept_indices)
        .output_buffer(packing.kept_code, &mut codes)
        .output_buffer(packing.owner, &mut ragged.owners)
        .run()?;
    Ok(KeptCodes { rows: spans.len(), indices: kept_indices, codes, ragged: Some(ragged) })
}
