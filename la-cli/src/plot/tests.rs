use super::axis::Axis;
use super::*;

fn tick_labels(values: [f64; 2], logarithmic: bool) -> String {
    let ticks = Axis::covering(values.into_iter(), logarithmic, (0.0, 100.0)).ticks();
    ticks.into_iter().map(|(_, label)| label).collect::<Vec<_>>().join(" ")
}

#[test]
fn ticks_fall_on_round_values() {
    assert_eq!(tick_labels([0.0, 1.0], false), "0 0.2 0.4 0.6 0.8 1");
    assert_eq!(tick_labels([-30.0, 1200.0], false), "0 200 400 600 800 1000 1200");
    assert_eq!(tick_labels([1000.0, 1000.03], false), "1000 1000.005 1000.01 1000.015 1000.02 1000.025 1000.03");
    assert_eq!(tick_labels([1e-6, 1e-2], true), "1e-6 1e-5 0.0001 0.001 0.01");
    assert_eq!(tick_labels([2.0, 60.0], true), "2 5 10 20 50");
}

#[test]
fn names_stay_text() {
    let name = "</text><b>&\"\u{1}";
    let svg = Chart::new(name, name, name).points(name, [(1.0, 2.0)]).svg();
    let document = roxmltree::Document::parse(&svg).unwrap();
    assert_eq!(
        document.descendants().filter(|node| node.is_text() && node.text() == Some("</text><b>&\" ")).count(),
        5
    );
    assert!(!document.descendants().any(|node| node.has_tag_name("b")));
}

#[test]
fn a_gap_breaks_a_line() {
    let points = [(0.0, 1.0), (1.0, 2.0), (2.0, -1.0), (3.0, 4.0), (4.0, f64::NAN), (5.0, 3.0)];
    let svg = Chart::new("", "", "").log_y(true).line("", points).svg();
    let line = svg.lines().find(|line| line.contains("#0072b2")).unwrap();
    assert_eq!((line.matches('M').count(), line.matches('L').count()), (3, 1));
}

#[test]
fn extreme_values_give_finite_coordinates() {
    let values = [0.0, -1.0, 5e-324, 1e-300, 1e300, f64::MAX, f64::MIN, f64::INFINITY, f64::NAN];
    for (a, b) in values.iter().flat_map(|&a| values.map(|b| (a, b))) {
        for logarithmic in [false, true] {
            let mut chart = Chart::new("", "", "");
            let svg = chart.log_x(logarithmic).line("", [(a, b), (b, a)]).bars("", 1.0, [(a, b)]).svg();
            assert!(!svg.contains("NaN") && !svg.contains("inf") && svg.len() < 5000, "{a} {b}: {svg}");
        }
    }
}

#[test]
fn only_wide_positive_ranges_span_decades() {
    assert!(spans_decades([1e-3, f64::NAN, 10.0]));
    assert!(!spans_decades([1.0, 100.0]) && !spans_decades([0.0, 1e9]) && !spans_decades([]));
}
