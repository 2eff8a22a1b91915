//! These tests run the portal with real Chromium, in a network namespace of the test's own.

use std::io::Write;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::{env, thread};

use ringwall_lab::{Browser, Namespace, Program, Project, Running, exchange};
use rustix::process::Signal;
use serde_json::json;

use super::{add_units, receipt, ringwall, set_agent, steps};

const PORT: u16 = 7800;

/// This text starts as a spreadsheet's formula. It goes on with markup, a template, a terminal's
/// escape and a change of writing direction.
const HOSTILE: &str = "=1+1 <img src=x onerror=alert(1)></script>{{7*7}}\x1b[2J\u{202e}";
const HOSTILE_SHOWN: &str = r"=1+1 <img src=x onerror=alert(1)></script>{{7*7}}\u{1b}[2J\u{202e}";

struct Portal {
    namespace: Namespace,
    running: Running,
    link: String,
}

impl Portal {
    /// Starts the portal outside every project, where it shows them all.
    fn start(project: &Project) -> Portal {
        let namespace = Namespace::new(Ipv4Addr::LOCALHOST);
        let program = ringwall(project, &format!("portal --port {PORT}")).dir(&project.home);
        let mut running = namespace.enter(|| program.start());
        running.wait_for("Ctrl-C");
        Portal { namespace, link: running.stdout().trim().to_owned(), running }
    }

    fn token(&self) -> &str {
        self.link.split_once("token=").unwrap().1
    }

    fn browse(&self) -> Browser {
        let mut browser = Browser::start(&self.namespace);
        browser.resize(1280, 800);
        browser.open(&self.link);
        browser
    }

    fn send(&self, line: &str, headers: &str, body: &str) -> String {
        let stream =
            self.namespace.enter(|| TcpStream::connect((Ipv4Addr::LOCALHOST, PORT)).unwrap());
        exchange(
            stream,
            format!("{line} HTTP/1.1\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len()),
        )
    }

    fn own_headers(&self) -> String {
        format!("Host: 127.0.0.1:{PORT}\r\nAuthorization: Bearer {}\r\n", self.token())
    }

    fn post(&self, action: &str, form: &str) -> String {
        self.send(&format!("POST /{action}"), &self.own_headers(), form)
    }
}

/// Commits an approved unit for each name, with that title.
fn add_titled(project: &Project, units: &[(&str, &str)]) {
    add_units(project, &units.iter().map(|(name, _)| *name).collect::<Vec<_>>());
    for ((name, title), number) in units.iter().zip(1..) {
        let record = format!("changes/{number:04}-{name}/record.md");
        project.write(
            &record,
            project.read(&record).replace(&format!("# {name}"), &format!("# {title}")),
        );
    }
    project.commit("Name the units");
}

/// Checks that the view fits a laptop and a phone. If `RINGWALL_SCREENSHOTS` names a folder,
/// pictures are saved there.
#[track_caller]
fn look(browser: &mut Browser, name: &str) {
    for (width, scheme) in [(390, "dark"), (390, "light"), (1280, "dark"), (1280, "light")] {
        browser.resize(width, 800);
        browser.scheme(scheme);
        assert_eq!(browser.eval("$('html').scrollWidth"), width, "{name} is too wide");
        if let Some(folder) = env::var_os("RINGWALL_SCREENSHOTS") {
            browser.screenshot(&Path::new(&folder).join(format!("{name}-{width}-{scheme}.png")));
        }
    }
}

#[test]
fn the_page_follows_real_runs_takes_answers_and_never_accepts_a_wider_policy() {
    let project = Project::new();
    let origin = project.hosts.https(&["docs.example.test", "paste.example.test"]);
    let script = r#"
        case $RINGWALL_ROLE:$name in
        implementer:search) (for n in $(seq 3000); do echo "Indexed $n of 3000 files"; sleep 0.3; done) &
            seq -f 'Reading src/search/part_%g.ts' 40
            page=$(curl -sS https://docs.example.test/); kill $!
            echo "The docs say: $page"; put answer 42 ;;
        implementer:paging) told 'Answer: Twenty rows' || {
                printf '```json\n{"outcome": "needs-human", "summary": "The spec gives no page size.", %s}\n```' \
                    '"questions": ["How many rows should a page hold?"]'; exit; }
            put api/pages 20; end '"decisions": [{"summary": "The last page may be short.", "flagged": true}]' ;;
        implementer:upload) echo 'Sharing the failing trace'
            curl -s https://paste.example.test/ || echo 'I was refused'; sleep 1200 ;;
        reviewer:search) end '"findings": [{"blocking": false, "summary": "Name the constant.", "path": "answer", "line": 1}]' ;;
        esac
        end"#;
    let policy = "network = { mode = 'ask', ask_timeout = '20m' }
        pipeline = { steps = ['implement', 'gates', 'review'], protected = ['api/**'] }
        gate = [{ name = 'unit', run = '[ ! -e answer ] || grep -q 42 answer' }]";
    set_agent(&project, policy, script);
    let titles = [
        ("search", "Search answers as you type"),
        ("paging", "Page through long result lists"),
        ("upload", "Resume an interrupted upload"),
        ("progress", "Show an upload's progress"),
    ];
    add_titled(&project, &titles);
    project.sh("sed -i 's/^kind:/depends_on: [3]\\n&/' changes/0004-progress/record.md").ok();
    project.commit("Order the units");
    let portal = Portal::start(&project);
    let mut browser = portal.browse();
    browser.wait_for("h1", "Nothing needs you");
    assert_eq!(browser.eval("location.search + document.cookie"), "");

    browser.eval(
        "const note = () => window.guard ??= $('.settling .ask button') && getComputedStyle($('.ask button')).pointerEvents;
         new MutationObserver(note).observe(document.body, { attributes: true })",
    );
    let work = ringwall(&project, "work 1 2 3 4 --parallel 3").start();
    browser.wait_for("h1", "3 things need you");
    browser.wait_for("#flight-r1 .tail", "Indexed");
    assert_eq!(browser.eval("window.guard"), "none", "a new button took clicks at once");
    browser.wait_for("#queued-r4", "queued");
    look(&mut browser, "overview");

    // The log moves on while the user is typing, and must not disturb the text.
    browser.click("#reply-r2 textarea");
    browser.type_text("Twenty");
    let tail = browser.eval("$('#flight-r1 .tail').innerText");
    browser.until(&format!("$('#flight-r1 .tail').innerText != {tail}"));
    browser.type_text(" rows");

    browser.click("#flight-r1 .title");
    browser.wait_for("#r1-proofs", "implement");
    browser.until(
        "$('#r1-log').scrollTop > 100 && !$('#r1-proofs').innerText.includes('not recorded')",
    );
    let lines = browser.eval("$('#r1-log').scrollTop = 30; $('#r1-proofs details').open = true; $('#r1-log').childElementCount");
    browser.until(&format!("$('#r1-log').childElementCount > {lines} + 2"));
    assert_eq!(
        browser.eval("[$('#r1-log').scrollTop, $('#r1-proofs details').open]"),
        json!([30, true])
    );
    let counts = r"[...$('#r1-log').innerText.matchAll(/Indexed (\d+)/g)].every((it, at, all) => it[1] - all[0][1] == at)";
    assert_eq!(browser.eval(counts), true, "a line is lost or shown twice");
    browser.press("Escape");
    browser.until("$('#reply-r2 textarea').value == 'Twenty rows'");

    assert!(origin.connections().is_empty());
    browser.click("[id*='paste.example'] [value=false]");
    browser.wait_for("#flight-r3", "I was refused");
    browser.click("#flight-r3 button");
    browser.wait_for("#row-r3", "cancelled");
    browser.click("[id*='docs.example'] [value=true]");
    browser.wait_for("#row-r1", "done");
    work.finish().code(1);
    ringwall(&project, "logs r1").run().says("The docs say: hello from docs.example.test");
    browser.wait_for("#queued-r4", "blocked");
    assert!(!origin.saw("paste.example.test"));
    assert!(portal.post("cancel", "run=r1").contains("done already"));
    assert!(portal.post("answer", "run=r2&step=1&text=Stale").contains("no longer open"));

    let accepted = project.read("ringwall.toml");
    project.write(
        "ringwall.toml",
        accepted.replacen("mode =", "allow = ['paste.example.test'], mode =", 1),
    );
    browser.click("#reply-r2 textarea");
    browser.press("Tab");
    browser.press("Enter");
    // A run that was resumed in spite of the policy would come to its next question.
    browser.until("/widens the accepted policy|protected paths land/.test($('body').innerText)");
    let notice = browser.eval("$('#notice').innerText").to_string();
    let page = browser.eval("document.body.innerText");
    assert!(notice.contains("widens the accepted policy"), "{page}");
    browser.wait_for("#asks", "has yet to be resumed");
    ringwall(&project, "policy diff").run().says("paste.example.test");
    assert_eq!(steps(&receipt(&project, "r2")), "baseline:passed implement:asked");
    project.write("ringwall.toml", accepted);
    browser.click("#asks [formaction='/resume']");
    browser.wait_for("#asks", "api/pages");
    look(&mut browser, "protected");
    browser.click("#reply-r2 [value=true]");
    browser.wait_for("#row-r2", "done");
    assert!(portal.post("read", "run=r2&unread=0").contains("look again"));
    browser.click("#choices-r2 button");
    browser.until("!$('#choices-r2')");
    browser.wait_for("h1", "Nothing needs you");

    // With no token in its address, the page finds the one that this port was given.
    browser.open(&format!("http://127.0.0.1:{PORT}/?#trends"));
    browser.wait_for("#days-7", "2 done");
    browser.eval("$('#trends input').focus()");
    browser.press("ArrowRight");
    browser.until("$('#days-30').checkVisibility() && !$('#days-7').checkVisibility()");
    ["j", "j", "j", "j", "k", "j", "Enter"].into_iter().for_each(|key| browser.press(key));
    browser.wait_for("#r1 .readiness", "Ready to merge");
    // Of the runs that started together, any one may have run the baseline for all.
    let baselines = receipt(&project, "r1")["steps"][0]["sandboxes"].as_array().unwrap().len();
    browser.wait_for("#r1-tiles", &format!("{0} of {0}", 3 + baselines));
    browser.wait_for("#r1-findings", "Name the constant.");
    browser.wait_for("#r1-egress", "docs.example.test");
    browser.wait_for("#r1-timeline", "unknown");
    let egress = &receipt(&project, "r1")["steps"][1]["sandboxes"][0];
    assert_eq!(egress["sent"]["docs.example.test"], origin.totals().0);
    look(&mut browser, "run");

    portal.running.signal(Signal::INT);
    browser.wait_for("#offline", "does not answer");
    browser.until("$('#offline').checkVisibility()");
    assert!(browser.faults().is_empty(), "{:?}", browser.faults());
}

#[test]
fn titles_logs_findings_and_hosts_stay_text_in_the_page_the_terminal_and_the_exports() {
    let project = Project::new();
    let script = r#"
        case $RINGWALL_ROLE in
        implementer) cat hostile; put answer 42
            python3 look_up.py ;;
        reviewer) end "$(cat findings)" ;;
        esac
        end"#;
    let policy = "pipeline = { steps = ['implement', 'review'], rounds = 1 }";
    set_agent(&project, policy, script);
    let look_up = r"import socket
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.sendto(b'\0\1\1\0\0\1' + bytes(6) + b'\x0f<img src=x>\x1b[2J\4test\0\0\1\0\1', ('127.0.0.1', 53))
udp.recv(512)";
    project.write("look_up.py", look_up);
    project.write("hostile", format!("{HOSTILE}\n"));
    project.write(
        "findings",
        format!(r#""findings": {}"#, json!([{ "blocking": true, "summary": HOSTILE }])),
    );
    add_titled(&project, &[("hostile", HOSTILE)]);
    ringwall(&project, "work 1").run().code(1);

    let has_controls = |text: &str| {
        text.contains(|letter: char| letter != '\n' && letter.is_control() || letter == '\u{202e}')
    };
    for line in
        ["status", "status --json", "status r1", "logs r1", "export", "export --format json"]
    {
        let printed = ringwall(&project, line).ok();
        assert!(
            printed.contains("<img src=x onerror") && !has_controls(&printed),
            "{line}: {printed}"
        );
    }
    ringwall(&project, "status --state failed")
        .run()
        .says("Errors of r1")
        .says("advice: Gates or reviews");
    ringwall(&project, "status --state done").run().code(0).never_says("r1");
    for (line, is_listed) in
        [("status", false), ("status -a", true), ("export", false), ("export -a", true)]
    {
        assert_eq!(
            ringwall(&project, line).dir(&project.home).ok().contains("r1"),
            is_listed,
            "{line}"
        );
    }
    ringwall(&project, "analyze failures")
        .run()
        .says("rounds: 1 failure in 1 run")
        .never_says("\x1b");
    ringwall(&project, "analyze costs").run().says("In all: unknown.").never_says("$0");
    ringwall(&project, "analyze agents").run().says("0% (0 of 1)").says("unknown");

    let exported = ringwall(&project, "export --format json").run().json();
    assert_eq!(json!([exported[0]["title"], exported[0]["cost_usd"]]), json!([HOSTILE, null]));
    for file in ["runs.csv", "runs.xlsx"] {
        ringwall(&project, &format!("export -o ../{file}")).ok();
    }
    let read = "import csv, json, openpyxl
[row] = csv.DictReader(open('runs.csv'))
cells = {top.value: cell for top, cell in openpyxl.load_workbook('runs.xlsx').active.columns}
title, cost = cells['title'], cells['cost_usd']
print(json.dumps([row['title'], row['cost_usd'], title.value, title.data_type, cost.value, cells['started'].is_date]))";
    let read = Program::new("/usr/bin/python3").args(["-c", read]).dir(project.scratch("")).run();
    assert_eq!(
        read.code(0).json(),
        json!([format!("'{HOSTILE_SHOWN}"), "", HOSTILE_SHOWN, "s", null, true])
    );

    ringwall(&project, "portal --export ../runs.html").ok();
    let (file, portal) = (project.scratch("runs.html"), Portal::start(&project));
    assert!(!project.read(&file).contains("<script") && !has_controls(&project.read(&file)));
    for (before, is_listed) in [("r2", true), ("r1", false)] {
        let page = portal.send(&format!("GET /?before={before}"), &portal.own_headers(), "");
        assert!(page.contains("Earlier runs") && page.contains("row-r1") == is_listed, "{page}");
    }
    let mut browser = portal.browse();
    for (name, address) in
        [("export", format!("file://{}", file.display())), ("failed", portal.link.clone())]
    {
        browser.open(&address);
        browser.wait_for("#stopped-r1", HOSTILE_SHOWN);
        look(&mut browser, &format!("{name}-overview"));
        browser.click("#row-r1 a");
        browser.until("$('#r1').checkVisibility() && !$('#overview')?.checkVisibility()");
        for part in ["#r1 h1", "#r1-log", "#r1-findings"] {
            browser.wait_for(part, HOSTILE_SHOWN);
        }
        browser.wait_for("#r1-egress", r"<img src=x>\x1b[2J.test");
        assert_eq!(browser.eval("document.querySelectorAll('main :is(img, script)').length"), 0);
        look(&mut browser, &format!("{name}-run"));
    }
    browser.press("Escape");
    browser.click("#stopped-r1 [formaction='/dismiss']");
    browser.wait_for("h1", "Nothing needs you");
    assert!(browser.faults().is_empty(), "{:?}", browser.faults());
}

#[test]
fn the_portal_refuses_strangers_and_no_host_service_reaches_it() {
    let project = Project::new();
    let service = format!("[[service]]\nname = 'host'\nport = 80\nto = 'host:{PORT}'");
    project.set_policy(&service);
    // This makes commits that wait to be merged, in a project that has no run.
    project.sh("git branch sandbox/main $(git commit-tree -p main -m Work main^{tree})").ok();
    let portal = Portal::start(&project);
    let (own, token) = (portal.own_headers(), portal.token().to_owned());

    let page = portal.send("GET /", &own, "");
    assert!(page.starts_with("HTTP/1.1 200") && page.contains("git merge sandbox"), "{page}");
    assert!(page.contains("default-src 'none'") && page.contains("frame-ancestors 'none'"));
    assert!(!page.contains(&token) && !page.to_lowercase().contains("set-cookie"));
    for (headers, status) in [
        (format!("Host: 127.0.0.1:{PORT}\r\n"), "401"),
        (own.replace(&token, &"0".repeat(64)), "401"),
        (own.replace("127.0.0.1", "rebound.test"), "403"),
        (format!("{own}Origin: http://127.0.0.1:3000\r\n"), "403"),
    ] {
        for line in ["GET /", "POST /cancel"] {
            let reply = portal.send(line, &headers, "");
            assert!(
                reply[9..].starts_with(status) && !reply.contains("git merge"),
                "{headers}{reply}"
            );
        }
    }
    assert!(portal.post("cancel", "run=r1").contains("there is no run r1"));
    assert!(portal.post("cancel", "run=1").starts_with("HTTP/1.1 400"));
    assert!(portal.post("answer", &"x".repeat((256 << 10) + 1)).starts_with("HTTP/1.1 413"));
    let Portal { namespace, running, .. } = portal;
    let listening = namespace.program("ss").args(["-Hltn"]).ok();
    assert!(listening.lines().count() == 1 && listening.contains("127.0.0.1:7800"), "{listening}");
    let second = ringwall(&project, &format!("portal --port {PORT}"));
    namespace.enter(|| second.run()).code(2).says("cannot listen");

    // The sandbox even has the token, and its policy names the port.
    let script = format!(
        "for turn in first second; do
            curl -s -H 'Host: 127.0.0.1:{PORT}' 'http://host/?token={token}' || true
            echo \"$turn is over\"; read -r _ || true
        done"
    );
    let sandbox = project.sandbox(&script).interactive();
    let mut sandbox = namespace.enter(|| sandbox.start());
    sandbox.wait_for("first is over");
    assert_eq!(sandbox.stdout(), "first is over\n");
    sandbox.wait_for("no sandbox may reach");

    running.signal(Signal::TERM);
    assert!(!running.finish().stderr.contains(&token));
    let other = namespace.enter(|| TcpListener::bind((Ipv4Addr::LOCALHOST, PORT)).unwrap());
    let server = thread::spawn(move || {
        let mut stream = other.accept().unwrap().0;
        stream.write_all(b"HTTP/1.0 200 OK\r\nContent-Length: 14\r\n\r\nanother server").unwrap();
        exchange(stream, "");
    });
    sandbox.send("\n");
    sandbox.finish().code(0).says("another server");
    server.join().unwrap();
}

#[test]
fn a_detached_agent_is_shown_while_it_waits_for_input() {
    let project = Project::new();
    project.set_policy("");
    let ask = "printf 'Go on? '; read -r _";
    let id = project.ringwall(["run", "--detach", "--branch", "asks", "--", "sh", "-c", ask]).ok();
    let portal = Portal::start(&project);
    let mut browser = portal.browse();
    browser.wait_for("#asks", "asks waits for input");
    browser.wait_for("#asks", &format!("ringwall attach {}", id.trim()));
    look(&mut browser, "waiting");
    ringwall(&project, "stop").ok();
    browser.until("!$('#asks')");
}
