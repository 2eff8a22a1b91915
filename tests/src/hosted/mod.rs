//! Stands in for GitHub and GitLab, as their documentation describes them, over one bare
//! repository.
//!
//! Unless a test asks for full pages, each page holds one item.
//! `bot` has the token, `writer` may push, and `stranger` may not. `rabbit[bot]` is a review bot.
//! `bot` also has a private fork, `bot/app`.

mod github;
mod github_rules;
mod gitlab;
mod gitlab_rules;
mod rules;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

pub use self::rules::Rules;
use crate::{Answer, Api, Ca, Call, Program, Project};

const USERS: [&str; 4] = ["bot", "writer", "stranger", "rabbit[bot]"];

/// Each issue was labelled at this time.
const LABELLED: &str = "2026-01-02T00:00:00Z";
/// This time is always recent.
const UPDATED: &str = "2999-01-01T00:00:00Z";

pub struct Hosted {
    /// The kind is `github` or `gitlab`.
    pub kind: &'static str,
    pub repository: &'static str,
    /// This variable holds the forge's token.
    pub variable: &'static str,
    pub api: Api,
    /// This other server holds the jobs' logs, and each link to a next page names it. It must never
    /// see the token.
    pub elsewhere: Api,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// This is the bare repository. Without one, each branch is at [`Hosted::HEAD`].
    pub bare: Option<PathBuf>,
    /// The issues are numbered from 1.
    pub issues: Vec<Issue>,
    /// The pull requests are numbered from 101, and listed with the newest first.
    pub pulls: Vec<Pull>,
    /// This tells, by commit, whether the check `ci` has passed. On any other commit the check is
    /// still running.
    pub checks: BTreeMap<String, bool>,
    pub rules: Rules,
    pub is_public: bool,
    /// If this is set, every other token has expired.
    pub token: Option<&'static str>,
    /// `bot/app` is a copy that the forge does not know as a fork.
    pub is_fork_detached: bool,
    /// The token's account may push only to its fork.
    pub is_outsider: bool,
    /// Each failed job has this log.
    pub log: Option<String>,
    /// The token has no scope to write.
    pub is_read_only: bool,
    /// GitHub's token is of the kind that cannot read check runs.
    pub is_fine_grained: bool,
    /// Pages are as long as the client asks, and replies have ETags.
    pub has_full_pages: bool,
    /// These are GitHub's further workflow runs and check runs, on every commit.
    pub workflows: Vec<Value>,
    pub check_runs: Vec<Value>,
    /// These are GitLab's trigger jobs. Each starts the pipeline whose id is its position here,
    /// counted from 1.
    pub triggers: Vec<Trigger>,
    /// `writer` makes this comment just as the next request to merge the first pull request
    /// arrives.
    pub late_comment: Option<&'static str>,
    /// If this is set, all notes are written in the same second. Otherwise each takes a second.
    pub is_clock_stopped: bool,
    clock: u64,
    twists: Vec<(String, Answer)>,
    elsewhere: String,
    notes: u64,
}

#[derive(Clone, Default)]
pub struct Issue {
    pub body: &'static str,
    /// This user put the label `ringwall` on the issue.
    pub labeller: Option<&'static str>,
    /// This user edited the issue's text, at this time. The issue's author is `stranger`.
    pub edit: Option<(&'static str, &'static str)>,
    pub blockers: Vec<usize>,
    pub children: Vec<usize>,
    pub is_confidential: bool,
    /// `bot` wrote these.
    pub comments: Vec<String>,
}

/// Describes a trigger job with the default strategy, which passes once it has made its pipeline.
#[derive(Clone, Default)]
pub struct Trigger {
    pub name: &'static str,
    /// The job is in the pipeline with this id. A merge request's pipeline has the request's number
    /// as its id.
    pub upstream: u64,
    /// The job starts a pipeline in this project. Project 1 is the repository's own, and the token
    /// cannot read project 3.
    pub project: u64,
    /// The started pipeline and its job `ci` have this status. `None` means that the pipeline has
    /// been deleted.
    pub status: Option<&'static str>,
    pub may_fail: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Pull {
    pub title: String,
    pub body: String,
    pub branch: String,
    pub base: String,
    pub author: &'static str,
    pub is_fork: bool,
    /// Without a bare repository, the branch is at this commit, if it is set.
    pub head: Option<String>,
    pub is_draft: bool,
    pub is_queued: bool,
    /// The branch lacks commits of its base, whatever the bare repository says.
    pub is_behind: bool,
    /// GitHub knows the pull request as part of a stack.
    pub is_stacked: bool,
    /// Once the pull request is merged, this names the method.
    pub merged: Option<String>,
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug, Default)]
pub struct Note {
    pub id: u64,
    pub author: &'static str,
    pub body: String,
    /// This holds the file and line of the note's thread, and the id of that thread's first note.
    pub thread: Option<(String, u64, u64)>,
    /// If the note is the body of a review, this is the review's state, as GitHub names it.
    pub review: Option<&'static str>,
    /// On GitHub, the note was submitted with this review.
    pub part_of: Option<u64>,
    /// GitLab itself wrote the note, in its author's name.
    pub is_system: bool,
    /// The three times are seconds on the forge's clock. `updated` moves with any change, not only
    /// with an edit.
    created: u64,
    updated: u64,
    edited: Option<u64>,
    pub is_resolved: bool,
    pub is_internal: bool,
    /// The thread is about the lines from this one on, which the change removes.
    pub removed_from: Option<u64>,
}

impl Hosted {
    pub const TOKEN: &str = "s3cret";
    pub const HEAD: &str = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa";
    pub const KINDS: [&str; 2] = ["github", "gitlab"];

    /// Starts the forge, which speaks TLS if `ca` is given. Its repository was once called
    /// `acme/old`.
    pub fn start(kind: &'static str, ca: Option<&Ca>) -> Hosted {
        type Route = fn(&mut State, &Call) -> Answer;
        let (repository, variable, header, route): (_, _, _, Route) = match kind {
            "github" => ("acme/app", "GITHUB_TOKEN", "x-github-request-id", github::answer),
            _ => ("acme/web/app", "GITLAB_TOKEN", "x-gitlab-meta", gitlab::answer),
        };
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let elsewhere = Api::start(None, move |_| shared.lock().unwrap().log());
        state.lock().unwrap().elsewhere = elsewhere.url.clone();
        let shared = state.clone();
        let api = Api::start(ca, move |call| {
            let mut state = shared.lock().unwrap();
            let is_for = |(request, _): &(String, Answer)| {
                let (method, end) = request.split_once(' ').unwrap();
                let is_mutation =
                    call.body["query"].as_str().is_some_and(|query| query.contains(end));
                let is_probe = call.body == json!({}) && !end.contains("cancel");
                call.method == method && (call.path.ends_with(end) || is_mutation) && !is_probe
            };
            if state
                .token
                .is_some_and(|token| call.authorization != Some(format!("Bearer {token}")))
            {
                return Answer::refusal(401, "Token is expired");
            }
            if call.path.ends_with("/merge")
                && let Some(body) = state.late_comment.take()
            {
                state.say(101, "writer", body, None);
            }
            let twist =
                state.twists.iter().position(is_for).map(|index| state.twists.remove(index).1);
            match twist {
                Some(Answer::Lost) => (route(&mut state, call), Answer::Lost).1,
                Some(answer) => answer,
                None if state.has_full_pages => tagged(call, route(&mut state, call)),
                None => route(&mut state, call).with(header, 1),
            }
        });
        Hosted { kind, repository, variable, api, elsewhere, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Gives `answer` to the next call that matches `request`, which is a method and the end of a
    /// path, or a word of a GraphQL query. With [`Answer::Lost`] the call still takes effect. The
    /// empty requests that try a token never match.
    pub fn twist(&self, request: &str, answer: Answer) {
        self.state().twists.push((request.to_owned(), answer));
    }

    pub fn has_twists(&self) -> bool {
        !self.state().twists.is_empty()
    }

    /// Approves with a summary, which may be empty, and gives the id of the approval's note.
    pub fn approve(&self, pull: u64, author: &'static str, summary: &str) -> u64 {
        let mut state = self.state();
        let is_gitlab = self.kind == "gitlab";
        if is_gitlab && !summary.is_empty() {
            state.say(pull, author, summary, None);
        }
        let body = self.either(summary, "approved this merge request");
        let note = state.say(pull, author, body, None);
        (note.review, note.is_system) = (Some("APPROVED"), is_gitlab);
        note.id
    }

    /// Picks one of two values by the kind of this forge.
    pub fn either<T>(&self, github: T, gitlab: T) -> T {
        if self.kind == "github" { github } else { gitlab }
    }

    /// Gives the start of a `[forge]` table that names this forge.
    pub fn table(&self) -> String {
        let Hosted { kind, api, repository, .. } = self;
        format!("[forge]\nkind = '{kind}'\nurl = '{}'\nrepository = '{repository}'\n", api.url)
    }
}

impl State {
    /// Opens a pull request into `main`, and gives its number.
    pub fn open(&mut self, author: &'static str, branch: &str) -> u64 {
        let title = "Change".into();
        let branch = branch.to_owned();
        let base = "main".into();
        let number = self.pulls.len() as u64 + 101;
        for folder in ["pull", "merge-requests"] {
            self.git(&format!("symbolic-ref refs/{folder}/{number}/head refs/heads/{branch}"));
        }
        self.pulls.push(Pull { title, branch, base, author, ..Pull::default() });
        number
    }

    pub fn pull(&mut self, number: u64) -> &mut Pull {
        &mut self.pulls[number as usize - 101]
    }

    pub fn head(&self, number: u64) -> String {
        let pull = &self.pulls[number as usize - 101];
        let Some(bare) = &self.bare else {
            return pull.head.as_deref().unwrap_or(Hosted::HEAD).to_owned();
        };
        let file = bare.join("refs/heads").join(&pull.branch);
        std::fs::read_to_string(file).unwrap().trim().to_owned()
    }

    /// Reports the check `ci` on the pull request's head.
    pub fn check(&mut self, pull: u64, passed: bool) {
        self.checks.insert(self.head(pull), passed);
    }

    /// Adds a comment, which starts a thread if it is on a line.
    pub fn say(
        &mut self,
        pull: u64,
        author: &'static str,
        body: &str,
        line: Option<(&str, u64)>,
    ) -> &mut Note {
        self.notes += 1;
        let now = self.tick();
        let id = self.notes;
        let notes = &mut self.pull(pull).notes;
        let thread = line.map(|(path, line)| (path.to_owned(), line, id));
        let body = body.to_owned();
        notes.push(Note {
            id,
            author,
            body,
            thread,
            created: now,
            updated: now,
            ..Note::default()
        });
        notes.last_mut().unwrap()
    }

    /// Gives a note so that it can be changed in a way that is not an edit, such as resolving it.
    pub fn touch(&mut self, id: u64) -> &mut Note {
        let now = self.tick();
        let note = self.notes().find(|note| note.id == id).unwrap();
        note.updated = now;
        note
    }

    pub fn edit(&mut self, id: u64, body: &str) {
        let note = self.touch(id);
        (note.body, note.edited) = (body.to_owned(), Some(note.updated));
    }

    fn notes(&mut self) -> impl Iterator<Item = &mut Note> {
        self.pulls.iter_mut().flat_map(|pull| &mut pull.notes)
    }

    fn tick(&mut self) -> u64 {
        self.clock += u64::from(!self.is_clock_stopped);
        self.clock
    }

    /// Gives the bodies of `bot`'s notes that contain `text`.
    pub fn posted(&mut self, pull: u64, text: &str) -> Vec<String> {
        let own = self.pull(pull).notes.iter().filter(|note| note.author == "bot");
        own.map(|note| note.body.clone()).filter(|body| body.contains(text)).collect()
    }

    fn reply(&mut self, pull: u64, first: &str, body: &Value) -> Answer {
        let first = self.pull(pull).notes.iter().find(|note| note.id.to_string() == first);
        let Some(thread) =
            first.filter(|note| note.starts_thread()).map(|note| note.thread.clone())
        else {
            return Answer::refusal(404, "Not Found");
        };
        self.say(pull, "bot", text(&body["body"]), None).thread = thread;
        Answer::json(201, json!({}))
    }

    fn log(&self) -> Answer {
        Answer::Reply(200, Vec::new(), self.log.clone().unwrap_or("SAID-log".into()))
    }

    /// Lists the open pull requests, or only those from `branch` if one is given.
    fn open_pulls(&self, branch: Option<&str>) -> Vec<u64> {
        let all = self.pulls.iter().enumerate().rev().filter(|(_, pull)| pull.merged.is_none());
        let all = all.filter(|(_, pull)| branch.is_none_or(|branch| pull.branch == branch));
        all.map(|(index, _)| index as u64 + 101).collect()
    }

    fn labelled(&self, call: &Call) -> Vec<usize> {
        let is_asked = call.parameter("labels").as_deref() == Some("ringwall");
        let has = |number: &usize| is_asked && self.issues[number - 1].labeller.is_some();
        (1..=self.issues.len()).rev().filter(has).collect()
    }

    fn issue_number(&self, text: &str) -> Option<usize> {
        text.parse().ok().filter(|number| (1..=self.issues.len()).contains(number))
    }

    fn pull_number(&self, text: &str) -> Option<u64> {
        text.parse().ok().filter(|number| (101..101 + self.pulls.len() as u64).contains(number))
    }

    fn page(&self, call: &Call, all: impl IntoIterator<Item = Value>) -> Answer {
        self.page_in(call, all, |page| page)
    }

    fn page_in(
        &self,
        call: &Call,
        all: impl IntoIterator<Item = Value>,
        wrap: impl Fn(Value) -> Value,
    ) -> Answer {
        let number: usize = call.parameter("page").map_or(1, |page| page.parse().unwrap());
        let asked = call.parameter("per_page").filter(|_| self.has_full_pages);
        let size: usize = asked.map_or(1, |size| size.parse().unwrap());
        let mut rest = all.into_iter().skip((number - 1) * size);
        let answer = Answer::json(200, wrap(rest.by_ref().take(size).collect()));
        let query = call.query.split("&page=").next().unwrap();
        let link = format!("<{}/?{query}&page={}>; rel=\"next\"", self.elsewhere, number + 1);
        if rest.next().is_some() { answer.with("link", link) } else { answer }
    }

    fn git(&self, line: &str) -> String {
        let Some(bare) = &self.bare else { return String::new() };
        let user = [format!("--reuid={}", Project::USER), format!("--regid={}", Project::USER)];
        let git = Program::new("setpriv").args(user).args(["--clear-groups", "git"]);
        git.args(line.split(' ')).dir(bare).ok()
    }
}

impl Pull {
    /// Takes each of a title, a description and a base that is given.
    fn change(&mut self, values: [&Value; 3]) {
        for (field, value) in
            [&mut self.title, &mut self.body, &mut self.base].into_iter().zip(values)
        {
            value.as_str().into_iter().for_each(|value| *field = value.to_owned());
        }
    }
}

impl Note {
    fn starts_thread(&self) -> bool {
        self.thread.as_ref().is_some_and(|(.., first)| *first == self.id)
    }
}

/// Gives one page of a GraphQL connection.
pub fn connection(after: &Value, all: impl IntoIterator<Item = Value>) -> Value {
    let seen: usize = after.as_str().map_or(0, |cursor| cursor.parse().unwrap());
    let mut rest = all.into_iter().skip(seen);
    let nodes = Vec::from_iter(rest.next());
    let end = (!nodes.is_empty()).then(|| (seen + 1).to_string());
    json!({ "nodes": nodes, "pageInfo": { "hasNextPage": rest.next().is_some(), "endCursor": end } })
}

/// Adds an ETag, or answers 304 if the client has it. The ETag stands for the body alone, and a 304
/// need not repeat `Link`.
fn tagged(call: &Call, answer: Answer) -> Answer {
    let Answer::Reply(200, _, body) = &answer else { return answer };
    let mut hasher = DefaultHasher::new();
    body.hash(&mut hasher);
    let tag = format!("W/\"{:x}\"", hasher.finish());
    let is_known = call.if_none_match.as_ref() == Some(&tag);
    if is_known { Answer::Reply(304, Vec::new(), String::new()) } else { answer }.with("etag", tag)
}

fn time(seconds: u64) -> String {
    format!("2026-02-01T00:{:02}:{:02}Z", seconds / 60, seconds % 60)
}

fn user_id(name: &str) -> usize {
    USERS.iter().position(|user| *user == name).unwrap() + 1
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
