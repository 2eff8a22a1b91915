//! This module adds the template filters with which the portal writes times, costs and links.

use jiff::Timestamp;
use minijinja::Environment;
use ringwall_work::pipeline;

pub(super) fn add_to(environment: &mut Environment, is_live: bool) {
    environment.add_global("live", is_live);
    environment.add_filter("ago", |time: &str| {
        let seconds = |time| Timestamp::now().duration_since(time).as_secs_f64();
        match time.parse().map(seconds) {
            Ok(..60.0) => "just now".to_owned(),
            Ok(seconds) => format!("{} ago", coarse(seconds)),
            Err(_) => time.to_owned(),
        }
    });
    environment.add_filter("duration", duration);
    environment.add_filter("day", |time: &str| {
        time.parse().map_or(time.to_owned(), |time: Timestamp| time.strftime("%-d %b").to_string())
    });
    environment.add_filter("cents", |cents: f64| pipeline::cost(Some(cents / 100.0), 0));
    environment.add_filter("cost", |dollars: Option<f64>, unpriced: u32| {
        match (dollars, unpriced) {
            (None, 0) => "–".to_owned(),
            _ => pipeline::cost(dollars, unpriced),
        }
    });
    environment.add_filter("first_line", |text: &str| text.lines().next().unwrap_or("").to_owned());
    environment.add_test("web_address", is_web_address);
}

/// Returns whether `text` is safe to link to. The forge supplies a pull request's address, and
/// could supply a script instead.
fn is_web_address(text: &str) -> bool {
    text.starts_with("https://") || text.starts_with("http://")
}

fn coarse(seconds: f64) -> String {
    match seconds as u64 / 60 {
        minutes @ ..60 => format!("{minutes} min"),
        minutes @ ..2880 => format!("{} h", minutes / 60),
        minutes => format!("{} days", minutes / 1440),
    }
}

fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        whole @ ..60 => format!("{whole} s"),
        whole @ ..3600 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", whole / 3600, whole % 3600 / 60),
    }
}
