//! Ordinary fits that are easy to get wrong. The expected values are from an independent solver.

use crate::sandbox::{Outcome, Sandbox};

/// Fits a file whose lines are the words of `rows`.
fn fit(rows: &str, flags: &str) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("f.csv", rows.replace(' ', "\n"));
    sandbox.run(&format!("fit --data f.csv --json {flags}"))
}

/// The fit converged to these values of `rss` and of parameters.
#[track_caller]
fn assert_finds(outcome: Outcome, expected: &[(&str, f64)]) {
    let fit = &outcome.exits(0).json()["fits"][0];
    for &(name, value) in expected {
        let found = if name == "rss" { &fit["rss"] } else { &fit["parameters"][name] };
        assert!(found.as_f64().is_some_and(|found| (found / value - 1.0).abs() < 1e-5), "{name} in {fit}");
    }
}

#[test]
fn round_start_for_tilted_spot() {
    let rows = "x,y,v 0,0,6.7774 1,0,6.3635 2,0,5.2741 3,0,3.9053 4,0,2.8569 5,0,2.207 6,0,1.7204 0,1,10.26 \
        1,1,12.002 2,1,10.572 3,1,7.4268 4,1,4.9899 5,1,3.4382 6,1,2.3342 0,2,10.861 1,2,18.69 2,2,23.617 \
        3,2,17.291 4,2,9.9835 5,2,5.9411 6,2,3.8627 0,3,7.6731 1,3,14.259 2,3,28.976 3,3,38.531 4,3,22.719 \
        5,3,11.113 6,3,6.193 0,4,4.7513 1,4,7.7282 2,4,13.935 3,4,25.189 4,4,29.797 5,4,18.357 6,4,9.7997 \
        0,5,2.8113 1,5,4.1242 2,5,6.338 3,5,10.181 4,5,14.63 5,5,15.349 6,5,11.131 0,6,1.9659 1,6,2.5179 \
        2,6,3.4408 3,6,5.0188 4,6,6.6408 5,6,8.3695 6,6,8.2592";
    let flags = "--model 'v = A/(1 + ((x-cx)*cos(phi) + (y-cy)*sin(phi))^2/wa^2 + ((y-cy)*cos(phi) - \
        (x-cx)*sin(phi))^2/wb^2)' --start A=30,cx=2.8,cy=3.1,wa=1.3,wb=1.3,phi=0";
    assert_finds(fit(rows, flags), &[("rss", 0.2436948), ("A", 39.9474), ("cx", 3.004542), ("cy", 3.203768)]);
}

#[test]
fn zero_dose_in_log_form() {
    let rows = "dose,live 0,98.19 0,97.247 0.3,94.444 0.3,95.919 1,85.409 1,87.203 3,61.573 3,64.639 10,28.565 \
        10,30.071 30,10.917 30,12.2 100,6.0876 100,5.6949";
    let flags = "--model 'live = lo + (hi - lo)/(1 + exp(slope*(log(dose) - log(mid))))' --start \
        lo=0,hi=100,slope=1,mid=5";
    assert_finds(
        fit(rows, flags),
        &[("rss", 10.16472), ("lo", 4.094475), ("hi", 97.83911), ("slope", 1.28622), ("mid", 4.559961)],
    );
}

#[test]
fn power_below_one_at_zero() {
    let rows = "t,stress 0,12.004 1,9.1831 2,7.9464 4,6.5414 7,5.0897 11,3.7981 16,2.9086 24,1.9653 36,1.1858 \
        60,0.52663";
    let flags = "--model 'stress = s0*exp(-(t/tau)^beta)' --start s0=10,tau=5,beta=0.7";
    assert_finds(fit(rows, flags), &[("rss", 0.01164566), ("s0", 12.00074), ("tau", 8.935146), ("beta", 0.6018036)]);
}

#[test]
fn root_after_an_onset() {
    let rows = "current,hz 10,1.024 20,1.0864 30,1.1184 40,1.2199 50,9.2318 60,13.818 70,17.549 80,20.631 90,22.98 \
        100,25.054 110,27.215 120,29.303";
    let flags = "--model 'hz = gain*sqrt(max(current - onset, 0)) + base' --start gain=3,onset=45,base=1";
    assert_finds(fit(rows, flags), &[("rss", 0.1635938), ("gain", 3.214429), ("onset", 43.77143), ("base", 1.10548)]);
}

#[test]
fn amplitude_starts_too_small() {
    let rows = "c,q 4,167.36 12,301.22 25,379.09 45,432.11 80,459.56 140,488.75";
    let flags = "--model 'q = qmax*K*c/(1 + K*c)' --start qmax=1,K=1";
    assert_finds(fit(rows, flags), &[("rss", 68.66612), ("qmax", 512.7062), ("K", 0.1181674)]);
}

#[test]
fn small_decay_on_large_offset() {
    let rows = "t,hpa 0,1006.513 0.125,1009.304 0.25,1010.773 0.375,1011.711 0.5,1012.242 0.625,1012.653 \
        0.75,1012.832 0.875,1012.893 1,1012.86 1.125,1012.994 1.25,1013.018 1.375,1013.009 1.5,1012.972 \
        1.625,1013.08 1.75,1012.994 1.875,1013.094 2,1013.038 2.125,1012.975 2.25,1012.991 2.375,1012.952 \
        2.5,1013.01 2.625,1013.047 2.75,1012.967 2.875,1012.97 3,1012.944";
    let flags = "--model 'hpa = level - dip*exp(-k*t)' --start level=1,dip=1,k=1";
    assert_finds(fit(rows, flags), &[("rss", 0.05464083), ("level", 1013.012), ("dip", 6.487459), ("k", 4.354898)]);
}

#[test]
fn step_across_a_pole() {
    let rows = "x,y 0.25,3.45878303157 0.5,5.84147286089 1,9.10826387426 2,12.277401026 4,15.2509304008 \
        8,17.3401227897 16,18.8554689876 32,19.608256966";
    let flags = "--model 'y = v*x/(k + x)' --start v=1,k=1";
    assert_finds(fit(rows, flags), &[("k", 1.257212)]);
}

#[test]
fn redundant_parameter_with_bounds() {
    let rows = "hours,faults 400,5.0537 3446,21.782 6492,31.239 9538,40.265 12585,47.562 15631,52.272 18677,56.76 \
        21723,61.898 24769,64.254 27815,68.537 30862,70.136 33908,72.827 36954,74.147 40000,76.289";
    let flags = "--model 'faults = (n/r)*(1 - exp(-r*hours/life))^s' --start n=60,life=5000,r=0.4,s=0.5 --bound \
        n=60:150 --bound life=500:80000 --bound r=0.4:2 --bound s=0.5:2";
    assert_finds(fit(rows, flags), &[("rss", 2.966712), ("s", 0.7044387)]);
}

#[test]
fn erf() {
    let rows = "x,mw -3,-0.0012013 -2.33,-0.02947 -1.67,-0.017535 -1,0.10097 -0.33,0.32913 0.33,0.94436 1,2.0919 \
        1.67,3.2355 2.33,4.0748 3,4.6597 3.67,4.8045 4.33,4.8022 5,4.7654";
    let flags = "--model 'mw = total/2*(1 + erf((x - edge)/w))' --start total=5,edge=1,w=1";
    assert_finds(fit(rows, flags), &[("rss", 0.01636002), ("total", 4.810298), ("edge", 1.199894), ("w", 1.47757)]);
}

#[test]
fn ln_and_log10() {
    let rows = "x,y 0.1,6.1081 0.5,10.99986 2,15.2851 10,20.074 40,24.115000000000002 200,29.176";
    let flags = "--model 'ln(y) = ln(a + b*log10(x))' --start a=10,b=5";
    assert_finds(fit(rows, flags), &[("rss", 8.073551e-05), ("a", 13.09333), ("b", 6.976575)]);
}

#[test]
fn constant_e() {
    let rows = "t,n 0,55.523 2,36.141 4,23.516 6,15.537 8,10.092 10,6.8603 12,4.0539 14,3.4341";
    let flags = "--model 'n = n0*e^(-k*t)' --start n0=50,k=0.1";
    assert_finds(fit(rows, flags), &[("rss", 0.5502626), ("n0", 55.41839), ("k", 0.212361)]);
}

#[test]
fn offset_in_f32() {
    let rows = "x,y 0,101328.593 0.417,101328.32 0.833,101328.104 1.25,101327.912 1.667,101327.595 \
        2.083,101327.446 2.5,101327.305 2.917,101327.139 3.333,101326.903 3.75,101326.89 4.167,101326.729 \
        4.583,101326.652 5,101326.569 5.417,101326.402 5.833,101326.426 6.25,101326.339 6.667,101326.179 \
        7.083,101326.177 7.5,101326.024 7.917,101326.009 8.333,101325.974 8.75,101325.875 9.167,101325.833 \
        9.583,101325.816 10,101325.751";
    let flags = "--model 'y = a*exp(-k*x) + c' --start a=5,k=0.5,c=101325 --dtype f32";
    assert_finds(fit(rows, flags), &[("k", 0.2009772)]);
}

#[test]
fn unix_peak_in_f32() {
    let row =
        |at: i32| format!(" {},{}", 1_700_000_000 + at, 7.0 * (-0.5 * (f64::from(at - 300) / 80.0).powi(2)).exp());
    let rows = "x,y".to_owned() + &(0..600).step_by(10).map(row).collect::<String>();
    let flags = "--model 'y = a*exp(-((x - m)/s)^2/2)' --start a=5,m=1700000250,s=100 --dtype f32";
    assert_finds(fit(&rows, flags).says("1 of 1 fits ran in f64"), &[("a", 7.0), ("s", 80.0)]);
}

#[test]
fn not_finite_names_the_row() {
    let rows = "x,y 8,7.1 4,5.8 2,4.4 0,0.2 1,3 16,8.6";
    let flags = "--model 'y = a + b*log(x)' --start a=1,b=1";
    fit(rows, flags).exits(1).says("the model is not finite in line 5; change the start or the model, or leave");
}

#[test]
fn a_start_that_fails_in_some_rows_is_blamed() {
    for flags in [
        "'y = a*exp(k*x)' --start a=1,k=1",
        "'y = a*log(c - x)' --start a=1,c=100",
        "'y = a/(x - c)' --start a=1,c=900",
        "'y = a - b*x' --start a=5,b=0.01 --loss poisson",
    ] {
        let outcome = fit("x,y 1,1 20,2 50,3 900,9", &format!("--model {flags}"));
        assert!(!outcome.exits(1).says("in line 5; the start is the likely cause").stderr.contains("leave"));
    }
}

#[test]
fn dead_start_gets_a_hint() {
    let rows = "year,n 2001,55 2002,66.361 2003,80.949 2004,99.68 2005,123.73 2006,154.61 2007,194.27 2008,245.18 \
        2009,310.56 2010,394.51 2011,502.3 2012,640.71";
    let flags = "--model 'n = a*exp(-b*year) + c' --start a=1,b=1,c=1";
    fit(rows, flags).exits(1).says("`a` and `b` have nearly the same effect").says("the start is the likely cause");
}

#[test]
fn a_rescaled_start_gets_a_note() {
    let rows = "x,y 0,9 800,5.5 1600,3.75 2400,2.875 3200,2.4375 4000,2.21875";
    let outcome = fit(rows, "--model 'y = a*exp(-k*x) + c' --start a=1,k=1,c=1").says("a parameter of it was rescaled");
    assert_finds(outcome, &[("a", 7.0), ("k", std::f64::consts::LN_2 / 800.0), ("c", 2.0)]);
}

#[test]
fn each_kind_of_failure_has_its_cause() {
    let rows = "g,x,y,s A,1,2,1 A,2,-1,1 A,3,5,-1 A,4,9,1 B,1,1,1";
    for (flags, cause) in [
        ("'y = a + b*x' --start a=1,b=1 --by g", "group `B` failed (too few points)"),
        ("'y = a*x' --start a=1 --loss poisson", "`y` is a negative count in line 3"),
        ("'abs(y) = a - x' --start a=3.5 --loss poisson", "the mean count is not positive in line 5"),
        ("'y = a*x' --start a=1 --sigma-x s", "--sigma-x is negative or infinite in line 4"),
        ("'y = log(a*x)' --start a=-1", "not finite in every row; the start is the likely cause"),
        ("'y = sqrt(x - a)' --start a=1", "the derivative by `a` is not finite in lines 2, 6"),
        ("'y = exp(a*x)' --start a=100", "the sum of squares overflows at a=100"),
        ("'y = exp(a*x)' --start a=5 --max-iterations 2", "raise --max-iterations"),
    ] {
        fit(rows, &format!("--model {flags}")).exits(1).says(cause);
    }
}

#[test]
fn a_name_of_the_user_wins_over_the_constant_e() {
    assert_finds(fit("e,y 1,3 2,6", "--model 'y = a*e' --start a=1"), &[("a", 3.0)]);
    assert_finds(fit("x,y 1,3 2,6", "--model 'y = e*x' --start e=1"), &[("e", 3.0)]);
    assert_finds(fit("x,E 0,3 0,5", "--model 'E = a*e^(x + 1)' --start a=1"), &[("a", 4.0 / std::f64::consts::E)]);
}

#[test]
fn tests_and_backticks_do_not_split_the_model_or_the_flags() {
    let flags = "--model '`y=~` ~ `a,=b`*(x >= 2) + c*(x == 1)' --start `a,=b`=1,c=1 --bound c=0:,`a,=b`=:5";
    assert_finds(fit("x,y=~ 1,3 2,6 3,6", flags), &[("a,=b", 5.0), ("c", 3.0)]);
    fit("x,y 1,0 2,6", "--model 'log(y != 0) = a*x' --start a=1").exits(1).says("`log(y != 0)` is not finite");
}
