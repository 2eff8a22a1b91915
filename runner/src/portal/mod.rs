//! The portal is one page about all of a user's runs, rendered from the event log and the audit
//! logs.
//!
//! The server renders the whole page. The page's script asks for it again each second and patches
//! in what changed, so the live page and the exported file come from the same templates.

mod actions;
mod card;
mod detail;
mod filters;
mod guard;
mod log;
mod overview;
mod server;
mod survey;
mod trends;

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;
use ringwall_work::store::{RunId, Store};
use serde::{Deserialize, Serialize};

use self::detail::{Commits, Detail, Tallies};
use self::overview::{History, Overview};
pub use self::server::Server;
use self::survey::{Survey, Surveyor};
use self::trends::Trends;
use crate::page::Templates;

const TEMPLATES: [(&str, &str); 6] = [
    ("portal.html", include_str!("templates/portal.html")),
    ("pieces.html", include_str!("templates/pieces.html")),
    ("needs.html", include_str!("templates/needs.html")),
    ("overview.html", include_str!("templates/overview.html")),
    ("trends.html", include_str!("templates/trends.html")),
    ("run.html", include_str!("templates/run.html")),
];
const STYLE: &str = include_str!("portal.css");
const SCRIPT: &str = include_str!("portal.js");

struct Portal {
    store: Store,
    templates: Templates,
    trends: Trends,
    tallies: Tallies,
    commits: Commits,
}

/// The query says what a request asks to see. With no field set, it asks for the overview.
#[derive(Deserialize)]
struct View {
    run: Option<RunId>,
    /// The page has already shown the run's events up to this one.
    after: Option<i64>,
    /// The page asks for the runs that are older than this one.
    before: Option<RunId>,
}

#[derive(Default, Serialize)]
struct Page<'a> {
    /// The page was exported at this time. A live page has no such time.
    exported: Option<Timestamp>,
    overview: Option<Overview<'a>>,
    history: Option<History>,
    details: Vec<Detail>,
    problem: Option<String>,
    locked: bool,
}

/// Renders the overview and every run that it names, as one file with no script.
pub async fn export() -> Result<String> {
    let portal = Portal::new(None)?;
    let survey = Surveyor::default().look().await;
    let overview = portal.overview(&survey)?;
    let runs: BTreeSet<_> = overview.runs().collect();
    let warn = |error: &anyhow::Error| ringwall_base::ui::warn(format_args!("{error:#}"));
    let details =
        runs.into_iter().flat_map(|run| portal.detail(run, None).inspect_err(warn)).collect();
    let exported = Some(Timestamp::now());
    portal.render(&Page { exported, overview: Some(overview), details, ..Page::default() })
}

impl Portal {
    fn new(script: Option<&'static str>) -> Result<Portal> {
        let mut templates = Templates::with_assets(&TEMPLATES, STYLE, script)?;
        filters::add_to(templates.environment(), script.is_some());
        let (trends, tallies, commits) = Default::default();
        Ok(Portal { store: Store::open()?, templates, trends, tallies, commits })
    }

    fn show(&self, view: &View, survey: &Survey) -> Result<String> {
        let mut page = Page::default();
        match (view.run, view.before) {
            (Some(run), _) => page.details.push(self.detail(run, view.after)?.with_held(survey)),
            (_, Some(_)) => page.history = Some(self.history(view.before)?),
            _ => page.overview = Some(self.overview(survey)?),
        }
        self.render(&page)
    }

    fn render(&self, page: &Page) -> Result<String> {
        self.templates.render("portal.html", page)
    }
}
