//! Runs a real Gitea on loopback, with one repository, `bot/app`.

use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::fs::chown;
use std::path::Path;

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
        Gitea::start_with(|_| String::new(), push_main)
    }

    /// Starts a Gitea that can be reached by [`Gitea::serve_ssh`], and that trusts commits which are
    /// signed with the ssh key `trusted`. It signs its own merges of such commits.
    pub fn start_with_keys<T>(trusted: &str, push_main: impl FnOnce(&str) -> T) -> Gitea {
        let settings = |folder: &Path| {
            as_user(folder, "ssh-keygen").args(["-qt", "ed25519", "-N", "", "-f", "key"]).ok();
            let settings = include_str!("gitea_keys.ini").replace("{trusted}", trusted.trim());
            settings.replace("{folder}", folder.to_str().unwrap())
        };
        Gitea::start_with(settings, push_main)
    }

    fn start_with<T>(
        more: impl FnOnce(&Path) -> String,
        push_main: impl FnOnce(&str) -> T,
    ) -> Gitea {
        let folder = TempDir::with_prefix("ringwall-gitea-").unwrap();
        let (_reserved, port) = reserve_port();
        let settings = folder.path().join("app.ini");
        let user = format!("lab:x:{USER}:{USER}::{}:/bin/sh\n", folder.path().display());
        std::fs::write(folder.path().join("passwd"), user).unwrap();
        chown(folder.path(), Some(USER), Some(USER)).unwrap();
        let text = include_str!("gitea.ini").replace("{port}", &port.to_string());
        std::fs::write(&settings, text + &more(folder.path())).unwrap();
        chown(&settings, Some(USER), Some(USER)).unwrap();
        let mut server = as_user(folder.path(), "gitea")
            .args(["web", "--config"])
            .arg(&settings)
            .env("GITEA_WORK_DIR", folder.path())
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
        self.token_of("bot", scopes)
    }

    pub fn token_of(&self, user: &str, scopes: &[&str]) -> String {
        let asked = json!({ "name": scopes.join(" "), "scopes": scopes });
        let made = self.call(user, &format!("POST /users/{user}/tokens"), asked);
        made["sha1"].as_str().unwrap().to_owned()
    }

    /// Starts OpenSSH's server in front of Gitea, for the user `lab`, and gives its port. The
    /// public `key` logs in as `bot`.
    pub fn serve_ssh(&self, key: &str) -> (Running, u16) {
        self.call("bot", "POST /user/keys", json!({ "title": "lab", "key": key }));
        let folder = self.folder.path();
        let (_reserved, port) = reserve_port();
        let options = [
            format!("ListenAddress=127.0.0.1:{port}"),
            format!("HostKey={}/key", folder.display()),
            "SetEnv=PATH=/usr/local/bin:/usr/bin:/bin GOMAXPROCS=1".into(),
            "StrictModes=no".into(),
            "PidFile=none".into(),
        ];
        let mut server = as_user(folder, "/opt/ringwall-lab/sshd/bin/sshd")
            .args(["-D", "-e", "-f", "/dev/null"])
            .args(options.iter().flat_map(|option| ["-o", option]))
            .start();
        server.wait_for("Server listening");
        (server, port)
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

/// The kernel gives this port to no other test while the socket lives. A server can still take it,
/// because both sockets allow reuse and this one does not listen.
fn reserve_port() -> (TcpSocket, u16) {
    let reserved = TcpSocket::new_v4().unwrap();
    reserved.set_reuseaddr(true).unwrap();
    reserved.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let port = reserved.local_addr().unwrap().port();
    (reserved, port)
}

/// Prepares a program to run in Gitea's folder as its user. OpenSSH needs that user to have a name.
fn as_user(folder: &Path, program: &str) -> Program {
    Program::new("setpriv")
        .args([format!("--reuid={USER}"), format!("--regid={USER}")])
        .args(["--clear-groups", program])
        .dir(folder)
        .envs([("HOME", folder), ("NSS_WRAPPER_PASSWD", &folder.join("passwd"))])
        .envs([("USER", "lab"), ("LD_PRELOAD", "libnss_wrapper.so")])
        .env("NSS_WRAPPER_GROUP", "/etc/group")
}

fn curl() -> Program {
    Program::new("curl").args(["--silent", "--show-error", "--fail-with-body"])
}
