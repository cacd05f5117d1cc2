//! Misuse while recording. The conformance suite has that of launches.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Builder, Interface, Output, Program, Scratch, Var};
use crate::program::{Expr, Function};

#[track_caller]
fn assert_refused(cause: &str, body: impl FnOnce(&Builder, Output)) {
    let mut interface = Interface::new();
    let y = interface.output("y");
    let message = Program::build(&interface, |b| body(b, y)).expect_err("the program is misused").to_string();
    assert!(message.contains(cause), "{message}");
}

/// The last of many variables and scratch arrays of a finished program, and one of its values.
fn leftovers() -> (Var, Scratch, Expr) {
    let mut kept = None;
    let body = |b: &Builder| (0..50).for_each(|_| kept = Some((b.var(1.0), b.scratch(4), b.lane().to_real())));
    Program::build(&Interface::new(), body).unwrap();
    kept.unwrap()
}

#[test]
fn nothing_of_one_program_serves_another() {
    let (variable, scratch, value) = leftovers();
    assert_refused("outside the closure", |_, y| y.set(0, variable.get()));
    assert_refused("outside the closure", |_, _| variable.set(2.0));
    assert_refused("outside the closure", |_, y| y.set(0, scratch.get(0)));
    assert_refused("outside the closure", |_, y| y.set(scratch.length(), 1.0));
    assert_refused("outside the closure", |_, _| scratch.set(0, 1.0));
    assert_refused("outside the closure", |_, y| y.set(0, value));

    let mut other = Interface::new();
    let (twin, gain) = (other.output("twin"), other.uniform("gain"));
    assert_refused("`twin` was used outside the programs of its interface", |_, _| twin.set(0, 1.0));
    assert_refused("`gain` was used outside", |_, y| y.set(0, gain.get()));
}

#[test]
fn what_is_read_outside_any_program_is_of_no_use_in_one() {
    let (variable, scratch, _) = leftovers();
    variable.set(1.0);
    scratch.set(0, 1.0);
    for stray in [variable.get(), scratch.get(0), Interface::new().input("x").get(0)] {
        assert_refused("outside the closure", |_, y| y.set(0, stray));
    }
}

#[test]
fn a_function_cannot_reach_into_the_program_around_it() {
    let mut interface = Interface::new();
    let y = interface.output("y");
    let program = Program::build(&interface, |b| {
        let variable = b.var(1.0);
        assert!(Function::trace(0, |_| [variable.get()]).is_err());
        assert!(Function::trace(0, |_| [y.get(0)]).is_err());
        assert!(
            Function::trace(1, |x| [b.iterate(3, || x[0].gt(0.0), |_| variable.set(x[0])).select(1.0, 0.0)]).is_err()
        );
        y.set(0, variable.get());
    });
    assert!(program.unwrap().code().iteration.is_none());
}

#[test]
fn values_and_variables_end_with_their_block() {
    assert_refused("outside the block that made it", |b, y| {
        let mut inner = Expr::from(0.0);
        b.when(b.lane().gt(0), || inner = y.get(0));
        y.set(0, inner);
    });
    assert_refused("outside the block that declared it", |b, y| {
        let mut inner = None;
        b.for_range(0, b.lane(), |_| inner = Some(b.var(1.0)));
        y.set(0, inner.unwrap().get());
    });
}

#[test]
fn there_is_one_main_loop() {
    let main_loop = |b: &Builder, y: Output| _ = b.iterate(3, || true.into(), |k| y.set(k, 1.0));
    assert_refused("one main loop", |b, y| (0..2).for_each(|_| main_loop(b, y)));
    assert_refused("one main loop", |b, y| b.when(b.lane().gt(0), || main_loop(b, y)));
}

#[test]
fn a_block_that_is_left_by_a_panic_spoils_the_program() {
    let abandon = |b: &Builder| _ = catch_unwind(AssertUnwindSafe(|| b.when(b.lane().gt(1), || panic!("a user's"))));
    assert_refused("left by a panic", |b, _| abandon(b));
    assert_refused("left by a panic", |b, _| b.when(b.lane().gt(0), || abandon(b)));
}

#[test]
fn indices_that_are_always_wrong_and_sizes_past_the_limits_are_refused() {
    fn nest(b: &Builder, depth: usize) {
        if depth > 0 {
            b.when(b.lane().gt(depth), || nest(b, depth - 1));
        }
    }
    assert_refused("`y` has no element -1", |_, y| y.set(-1, 1.0));
    assert_refused("`scratch` has no element 4", |b, y| y.set(0, b.scratch(4).get(4)));
    assert_refused("the scratch of a lane", |b, y| y.set(0, b.scratch(usize::MAX).get(0)));
    assert_refused("the nesting of blocks", |b, _| nest(b, 61));
    Program::build(&Interface::new(), |b| nest(b, 60)).unwrap();
}
