//! Measures subjects in interleaved rounds, and prints their medians.

use crate::Size;

#[derive(Clone, Copy)]
pub(crate) enum Better {
    More,
    Less,
    /// Less is better, and a rival counts only if it reaches half of Ringwall's figure in this other
    /// column.
    LessAtHalfOf(usize),
}

/// Measures each of `subjects` once a round, each round starting with the next, and prints one row
/// for each of `columns`.
///
/// Ringwall is the first subject, and its ratio is to the best of the next `rivals`. Any subject
/// after those is only there to compare with. The machine's speed drifts, so the ratio is taken
/// within each round.
pub(crate) fn compare<T, const N: usize>(
    size: Size,
    subjects: &mut [(&str, T)],
    rivals: usize,
    columns: [(&str, Better); N],
    mut measure: impl FnMut(&mut T) -> [f64; N],
) {
    let mut samples = vec![Vec::new(); subjects.len()];
    for round in 0..size.rounds {
        for turn in 0..subjects.len() {
            let index = (round + turn) % subjects.len();
            samples[index].push(measure(&mut subjects[index].1));
        }
    }
    for (column, (title, better)) in columns.into_iter().enumerate() {
        println!("\n{title}");
        let mut medians = Vec::new();
        for (index, ((name, _), samples)) in subjects.iter().zip(&samples).enumerate() {
            let mut values: Vec<_> = samples.iter().map(|sample| sample[column]).collect();
            let [least, median, most] = [0.0, 0.5, 1.0].map(|share| quantile(&mut values, share));
            println!("  {name:<14}{:>10}   ({} to {})", shown(median), shown(least), shown(most));
            medians.push((median, index));
        }
        let keeps_up = |index: usize| {
            let Better::LessAtHalfOf(other) = better else { return true };
            let median = |index: usize| {
                quantile(
                    &mut Vec::from_iter(samples[index].iter().map(|sample| sample[other])),
                    0.5,
                )
            };
            median(index) >= median(0) / 2.0
        };
        let rivals = medians[1..=rivals].iter().filter(|(_, index)| keeps_up(*index));
        let best = match better {
            Better::More => rivals.max_by(|one, other| one.0.total_cmp(&other.0)),
            _ => rivals.min_by(|one, other| one.0.total_cmp(&other.0)),
        };
        let Some(&(_, best)) = best else {
            println!("  No peer is half as fast.");
            continue;
        };
        let rounds = samples[0].iter().zip(&samples[best]);
        let mut ratios: Vec<_> =
            rounds.map(|(ours, theirs)| ours[column] / theirs[column]).collect();
        let [low, ratio, high] = [0.25, 0.5, 0.75].map(|share| quantile(&mut ratios, share));
        let ours = subjects[0].0;
        let theirs = subjects[best].0;
        println!("  {ours} / {theirs} = {ratio:.2}   (the middle half: {low:.2} to {high:.2})");
    }
}

pub(crate) fn quantile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

/// Formats a value with three significant digits, or as a whole number if it has more.
fn shown(value: f64) -> String {
    format!("{value:.*}", (2.0 - value.abs().log10().floor()).clamp(0.0, 3.0) as usize)
}
