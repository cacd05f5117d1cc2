use clap::Parser;
use proptest::prelude::*;

use super::Arguments;
use crate::fuzz;

const PIECES: [&str; 19] =
    ["(", ")", "max(", "`", "~", "=", ",", ":", "-", ".", "e", "a", "b", "y", "1e999", "inf", "nan", " ", "é"];

#[derive(Parser)]
struct Line {
    #[command(flatten)]
    arguments: Arguments,
}

proptest! {
    #![proptest_config(fuzz::seeded())]

    #[test]
    fn mutated_flags_give_a_model_of_their_names_or_name_the_flag(
        (flag, text) in prop_oneof![
            (Just(0_usize), fuzz::mutated(&["log(y) = a*x^b"], &PIECES)),
            (Just(1), fuzz::mutated(&["a=500,b=-1e-4", "a=max(y)-min(y),b=max(mean(x),2)"], &PIECES)),
            (Just(2), fuzz::mutated(&["a=0:,b=-inf:1.5"], &PIECES)),
        ],
    ) {
        let mut values = ["y = a*x^b", "a=1,b=2", "a=0:9"];
        values[flag] = &text;
        let flags = ["--model", "--start", "--bound"];
        let given = flags.iter().zip(values).map(|(flag, value)| format!("{flag}={value}"));
        let line = Line::try_parse_from(["fit", "--data=f"].map(String::from).into_iter().chain(given));
        let read = line.map_err(|error| error.to_string()).and_then(|Line { arguments }| {
            let model = arguments.model().and_then(|(model, _)| arguments.settings(&model).map(|_| model));
            model.map_err(|failure| failure.to_string())
        });
        match read {
            Ok(model) => prop_assert!(model.parameters().len() <= 2 && model.responses().len() == 1),
            Err(message) => prop_assert!(flags.iter().any(|flag| message.contains(flag)), "{message}"),
        }
    }
}
