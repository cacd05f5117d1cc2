//! The translation units of the dictionary kernels, and what they are specialised by.

use la_core::Status;
use la_core::dictionary::{DictionaryShape, Gate, MAX_LEVELS, Objective};

use crate::runtime::Source;

/// The blocks of a cluster on Hopper, which share each tile of atoms.
pub(super) const CLUSTER: usize = 2;

macro_rules! source {
    ($file:literal $(, $header:literal)*) => {
        Source::new(concat!("dictionary/", $file), include_str!(concat!("kernels/", $file)))
            .header("basics.cuh", include_str!("kernels/basics.cuh"))
            $(.header($header, include_str!(concat!("kernels/", $header))))*
    };
}

fn shaped(source: Source, shape: DictionaryShape) -> Source {
    source.define("BLOCK", shape.block).define("ALIGNED", u8::from(shape.width.is_multiple_of(4)))
}

/// The instructions that multiply the screening copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Product {
    /// `mma.sync`, which every supported device has.
    Warp,
    /// Hopper's `wgmma`, fed by bulk copies.
    Warpgroup,
}

/// The units that route with one kind of dictionary.
pub(super) struct RoutingSources {
    pub(super) product: Product,
    pub(super) prepare: Source,
    pub(super) screen: Source,
    pub(super) select: Source,
    pub(super) rescore: Source,
    pub(super) settle: Source,
    pub(super) exact: Source,
}

impl RoutingSources {
    pub(super) fn new(shape: DictionaryShape, gate: Gate, product: Product) -> Self {
        let gated = |source: Source| source.define("SIGNED", u8::from(gate == Gate::Signed));
        let blocked = |source: Source| gated(source).define("BLOCK", shape.block);
        let reporting = |source: Source| {
            let source = gated(shaped(source, shape)).define("STATUS_SUCCESS", Status::Success.code());
            source.define("STATUS_NOT_FINITE", Status::NotFinite.code())
        };
        let screen = match product {
            Product::Warp => source!("screen_mma.cu", "layout.cuh", "epilogue.cuh", "screen_ptx.cuh"),
            Product::Warpgroup => {
                source!("screen_wgmma.cu", "layout.cuh", "epilogue.cuh", "screen_ptx.cuh", "hopper_ptx.cuh")
                    .define("CLUSTER", CLUSTER)
            }
        };
        Self {
            product,
            prepare: shaped(source!("prepare.cu", "layout.cuh", "convert_ptx.cuh"), shape).define("SIGNED", 0),
            screen: blocked(screen),
            select: blocked(source!("select.cu", "layout.cuh", "candidates.cuh")),
            rescore: reporting(source!("rescore.cu", "layout.cuh", "defined.cuh", "choice.cuh", "rescore.cuh")),
            settle: reporting(source!(
                "settle.cu",
                "layout.cuh",
                "defined.cuh",
                "choice.cuh",
                "rescore.cuh",
                "candidates.cuh"
            )),
            exact: reporting(source!("exact.cu", "layout.cuh", "defined.cuh", "choice.cuh")),
        }
    }
}

pub(super) fn decode(shape: DictionaryShape) -> Source {
    shaped(source!("decode.cu", "defined.cuh", "selection.cuh"), shape)
}

pub(super) fn group(shape: DictionaryShape) -> Source {
    shaped(source!("group.cu", "defined.cuh", "selection.cuh"), shape)
}

pub(super) fn order() -> Source {
    source!("order.cu").define("ALIGNED", 0)
}

/// The training kernels, and the threads in a block that spans both widths.
pub(super) fn train(objective: &Objective) -> (Source, usize) {
    let widths = [objective.width, objective.output_width];
    let widest = widths[0].max(widths[1]);
    let pieces = widest.div_ceil(4 * 256);
    let warps = widest.div_ceil(4 * 32 * pieces);
    let source = source!("train.cu", "defined.cuh", "selection.cuh", "screen_ptx.cuh")
        .define("BLOCK", 1)
        .define("ALIGNED", u8::from(widths.iter().all(|width| width.is_multiple_of(4))))
        .define("WIDTH", objective.width)
        .define("OUTPUT_WIDTH", objective.output_width)
        .define("LEVELS", objective.levels.len())
        .define("MAX_LEVELS", MAX_LEVELS);
    (source.define("PIECES", pieces).define("WARPS", warps), 32 * warps)
}

/// The variants that the compile-only test covers.
#[cfg(test)]
pub(crate) fn variants() -> Vec<Source> {
    let mut sources = Vec::new();
    for (width, block, gate, product) in [
        (768, 1, Gate::Signed, Product::Warpgroup),
        (2305, 1, Gate::Norm, Product::Warp),
        (64, 3, Gate::Norm, Product::Warpgroup),
    ] {
        let shape = DictionaryShape::of(0, width, block).unwrap();
        let RoutingSources { prepare, screen, select, rescore, settle, exact, .. } =
            RoutingSources::new(shape, gate, product);
        sources.extend([prepare, screen, select, rescore, settle, exact, decode(shape), group(shape)]);
        let levels = (1..=block as u32).rev().collect();
        sources.push(train(&Objective { output_width: width * block, levels, ..Objective::plain(block, width) }).0);
    }
    sources.push(order());
    sources
}
