//! Runs a real Gitea on loopback, with one repository, `bot/app`.

use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::fs::chown;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpSocket;

use crate::{Program, Running, wait_until};

const PASSWORD: &str = "lab-password";

/// Gitea runs as this user, because it will not run as root.
const USER: u32 = 4322;

pub struct Gitea {
    /// The URL has no slash at its end.
    pub url: String,
    _server: Running,
    folder: TempDir,
}

impl Gitea {
    /// Starts Gitea with three users. `bot` owns the repository, which is public; `writer` may push
    /// to it; and `stranger` may not. `push_main` is given the URL to which it must push the first
    /// branch.
    pub fn start<T>(push_main: impl FnOnce(&str) -> T) -> Gitea {
        let folder = TempDir::with_prefix("ringwall-gitea-").unwrap();
        // The kernel gives this port to no other test while Gitea starts. Gitea itself can take it,
        // because both sockets allow reuse and this one does not listen.
        let reserved = TcpSocket::new_v4().unwrap();
        reserved.set_reuseaddr(true).unwrap();
        reserved.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let port = reserved.local_addr().unwrap().port();
        let settings = folder.path().join("app.ini");
        std::fs::write(&settings, include_str!("gitea.ini").replace("{port}", &port.to_string()))
            .unwrap();
        for path in [folder.path(), &settings] {
            chown(path, Some(USER), Some(USER)).unwrap();
        }
        let mut server = Program::new("setpriv")
            .args([format!("--reuid={USER}"), format!("--regid={USER}")])
            .args(["--clear-groups", "gitea", "web", "--config"])
            .arg(&settings)
            .dir(folder.path())
            .envs([("HOME", folder.path()), ("GITEA_WORK_DIR", folder.path())])
            .env("USER", "lab")
            // Gitea and its hooks spend much of their short lives collecting garbage and waking
            // idle threads.
            .envs([("GOGC", "800"), ("GOMAXPROCS", "1")])
            .start();
        wait_until("Gitea", || {
            assert!(!server.has_ended(), "Gitea ended");
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        let gitea = Gitea { url: format!("http://127.0.0.1:{port}"), _server: server, folder };
        // The first user to sign up becomes an administrator, which none of the three may be.
        for name in ["first", "bot", "writer", "stranger"] {
            gitea.sign_up(name);
        }
        assert_eq!(gitea.get("/user")["is_admin"], false);
        gitea.call("bot", "POST /user/repos", json!({ "name": "app", "default_branch": "main" }));
        gitea.call("bot", "PUT collaborators/writer", json!({ "permission": "write" }));
        push_main(&gitea.remote("writer"));
        // Until a queue gets to that push, every request about pull requests is answered with 404.
        wait_until("Gitea to see the first push", || {
            gitea.call("bot", "GET /repos/bot/app", Value::Null)["empty"] == false
        });
        gitea
    }

    /// Fills in the form on Gitea's page, which is much cheaper than starting its command line.
    fn sign_up(&self, name: &str) {
        let form =
            format!("user_name={name}&email={name}@lab.test&password={PASSWORD}&retype={PASSWORD}");
        curl().args(["--data", &form, &format!("{}/user/sign_up", self.url)]).ok();
    }

    /// Makes a new token for `bot`.
    pub fn token(&self, scopes: &[&str]) -> String {
        let asked = json!({ "name": scopes.join(" "), "scopes": scopes });
        self.call("bot", "POST /users/bot/tokens", asked)["sha1"].as_str().unwrap().to_owned()
    }

    /// Gives the URL that `user` pushes to, with their password in it.
    pub fn remote(&self, user: &str) -> String {
        format!("{}/bot/app.git", self.url.replace("://", &format!("://{user}:{PASSWORD}@")))
    }

    /// Calls the API as `user`. `request` is a method and a path, and a path with no slash at its
    /// start is relative to the repository.
    #[track_caller]
    pub fn call(&self, user: &str, request: &str, body: Value) -> Value {
        let (method, path) = request.split_once(' ').unwrap();
        let within = if path.starts_with('/') { "" } else { "/repos/bot/app/" };
        let curl = curl().args(["--request", method, "--user", &format!("{user}:{PASSWORD}")]);
        let curl = if body.is_null() { curl } else { curl.args(["--json", &body.to_string()]) };
        serde_json::from_str(&curl.arg(format!("{}/api/v1{within}{path}", self.url)).ok())
            .unwrap_or_default()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call("bot", &format!("GET {path}"), Value::Null)
    }

    /// Gives the items of every page of a list.
    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        let join = if path.contains('?') { '&' } else { '?' };
        let pages = (1..100).map(|page| self.get(&format!("{path}{join}limit=2&page={page}")));
        pages
            .map_while(|page| page.as_array().filter(|items| !items.is_empty()).cloned())
            .flatten()
            .collect()
    }

    /// Resolves a thread as `writer` would in a browser, since the API cannot.
    pub fn resolve(&self, comment: &Value) {
        let jar = self.folder.path().join("cookies");
        let browse = |path: &str| {
            let curl = curl().arg("--cookie").arg(&jar).arg("--cookie-jar").arg(&jar);
            curl.arg(format!("{}/{path}", self.url))
        };
        browse("user/login")
            .args(["--data", &format!("user_name=writer&password={PASSWORD}")])
            .ok();
        browse("bot/app/pulls").ok();
        let cookies = std::fs::read_to_string(&jar).unwrap();
        let csrf = cookies
            .lines()
            .find_map(|line| line.split_once("_csrf\t"))
            .map_or("", |(_, token)| token);
        let form = format!("_csrf={csrf}&origin=timeline&action=Resolve&comment_id={comment}");
        browse("bot/app/issues/resolve_conversation").args(["--data", &form]).ok();
    }
}

fn curl() -> Program {
    Program::new("curl").args(["--silent", "--show-error", "--fail-with-body"])
}
