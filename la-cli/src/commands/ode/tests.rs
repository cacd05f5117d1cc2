use clap::Parser;
use manylane::model::{OdeModel, OdeOptions, Simulation};
use proptest::prelude::*;

use super::{Arguments, lanes};
use crate::fuzz;

#[derive(Parser)]
struct Line {
    #[command(flatten)]
    arguments: Arguments,
}

proptest! {
    #![proptest_config(fuzz::seeded())]

    #[test]
    fn mutated_sweeps_give_finite_values_or_name_the_flag(
        sweeps in prop::collection::vec(
            fuzz::mutated(
                &["k=0:21:1000", "x=-1e308:1e308:7", "k=1e-3:10:5:log"],
                &["=", ":", "-", ".", "e", "0", "9", "e9", "e308", "nan", " ", "é"],
            ),
            1..3,
        ),
    ) {
        let flags = ["ode", "--model=m", "--out=o"].map(String::from).into_iter();
        let line = Line::try_parse_from(flags.chain(sweeps.iter().map(|sweep| format!("--sweep={sweep}"))));
        let model = OdeModel::parse(
            "times = [0]\nparameters.k = 0\nstates.x = { start = 0, rate = 0 }\nstates.y = { start = 'k', rate = 0 }",
        )?;
        let read = line
            .map_err(|error| error.to_string())
            .and_then(|line| lanes::read(&model, &line.arguments).map_err(|failure| failure.to_string()));
        match read {
            Ok(read) => {
                let simulation = Simulation::<f64>::new(read.lanes, OdeOptions::new())?.lanes_per_chunk(8);
                let first = simulation.chunks(&manylane::Cpu::with_threads(1)?)?.next().expect("there is a lane")?;
                prop_assert!(first.outputs()?.iter().all(|value| value.is_finite()));
            }
            Err(message) => prop_assert!(message.contains("--sweep"), "{message}"),
        }
    }
}
