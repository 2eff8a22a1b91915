//! Drives headless Chromium by its DevTools protocol over a pipe, with real clicks and keys.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;
use std::{fs, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::wait::poll;
use crate::{Namespace, PATIENCE};

/// A page may wait for a whole run, on a machine that other tests keep busy.
const PAGE_PATIENCE: Duration = Duration::from_secs(600);

/// Chromium reads commands from descriptor 3 and answers on 4. As root it has no sandbox of its own.
const START: &str = r#"exec chromium --headless --no-sandbox --no-zygote --disable-gpu --hide-scrollbars \
    --no-first-run --disable-background-networking --disable-component-update --disable-breakpad \
    --user-data-dir="$HOME" --remote-debugging-pipe about:blank 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;

pub struct Browser {
    child: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    calls: u64,
    faults: Vec<Value>,
    _home: TempDir,
}

impl Browser {
    /// Starts Chromium with one blank tab, which reaches only what is in `namespace`.
    pub fn start(namespace: &Namespace) -> Self {
        let home = TempDir::new().unwrap();
        let program = namespace.program("sh").args(["-c", START]).env("HOME", home.path());
        let mut command = program.env("TMPDIR", home.path()).into_command();
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (sender, messages) = channel();
        let output = child.stdout.take().unwrap();
        thread::spawn(move || {
            let mut messages = BufReader::new(output).split(0).map_while(Result::ok);
            messages.try_for_each(|message| sender.send(serde_json::from_slice(&message).unwrap()))
        });
        let mut browser =
            Self { child, messages, session: None, calls: 0, faults: Vec::new(), _home: home };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": tab["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        browser.call("Runtime.enable", json!({}));
        browser.call("Log.enable", json!({}));
        browser.call("Emulation.setFocusEmulationEnabled", json!({ "enabled": true }));
        browser
    }

    /// Loads a page anew.
    pub fn open(&mut self, address: &str) {
        self.eval("window.left = true");
        self.call("Page.navigate", json!({ "url": address }));
        self.until("!window.left && document.readyState == 'complete'");
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let size =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", size);
    }

    /// Sets the preferred colour scheme, which is `light` or `dark`.
    pub fn scheme(&mut self, scheme: &str) {
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        self.call("Emulation.setEmulatedMedia", json!({ "features": features }));
    }

    /// Gives the value of a script, in which `$` is `document.querySelector`.
    #[track_caller]
    pub fn eval(&mut self, script: &str) -> Value {
        self.try_eval(script).unwrap_or_else(|failure| panic!("`{script}` failed: {failure}"))
    }

    /// Waits until a script gives `true`.
    #[track_caller]
    pub fn until(&mut self, script: &str) {
        if poll(PAGE_PATIENCE, || (self.try_eval(script) == Ok(json!(true))).then_some(()))
            .is_none()
        {
            let page = self.eval("document.body.innerText");
            panic!("`{script}` never held. {:?}\n{}", self.faults, page.as_str().unwrap());
        }
    }

    /// Waits until the element at `selector` shows `text`.
    #[track_caller]
    pub fn wait_for(&mut self, selector: &str, text: &str) {
        self.until(&format!("$({}).innerText.includes({})", json!(selector), json!(text)));
    }

    /// Clicks an element with the mouse, once nothing is in the way.
    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        let aim = format!(
            "const element = $({}); element.scrollIntoView({{ block: 'center' }});
             window.clicked = false; element.onclick = () => void (window.clicked = true);
             const box = element.getClientRects()[0], at = [box.x + box.width / 2, box.y + box.height / 2];
             element.contains(document.elementFromPoint(...at)) ? at : null",
            json!(selector)
        );
        let landed = poll(PATIENCE, || {
            let at = self.try_eval(&aim).ok().filter(Value::is_array)?;
            for kind in ["mousePressed", "mouseReleased"] {
                let event = json!({ "type": kind, "x": at[0], "y": at[1], "button": "left", "clickCount": 1 });
                self.call("Input.dispatchMouseEvent", event);
            }
            (self.eval("window.clicked") == true).then_some(())
        });
        assert!(
            landed.is_some(),
            "cannot click {selector} in {}",
            self.eval("document.body.innerText")
        );
    }

    pub fn type_text(&mut self, text: &str) {
        self.call("Input.insertText", json!({ "text": text }));
    }

    /// Presses `Tab`, `Enter`, `Escape`, `ArrowRight` or a letter.
    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            "Escape" => (27, ""),
            "ArrowRight" => (39, ""),
            letter => (letter.as_bytes()[0].to_ascii_uppercase(), letter),
        };
        for kind in ["keyDown", "keyUp"] {
            let event =
                json!({ "type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code });
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    /// Saves the whole page as a PNG.
    pub fn screenshot(&mut self, path: &Path) {
        let clip = self.eval("scrollTo(0, 0); ({ x: 0, y: 0, width: innerWidth, height: $('html').scrollHeight, scale: 1 })");
        let shot = self
            .call("Page.captureScreenshot", json!({ "clip": clip, "captureBeyondViewport": true }));
        fs::write(path, BASE64_STANDARD.decode(shot["data"].as_str().unwrap()).unwrap()).unwrap();
    }

    /// Gives each uncaught exception so far, and each breach of a page's content security policy.
    pub fn faults(&self) -> &[Value] {
        &self.faults
    }

    fn try_eval(&mut self, script: &str) -> Result<Value, Value> {
        let expression =
            format!("{{ const $ = (selector) => document.querySelector(selector); {script} }}");
        let options =
            json!({ "expression": expression, "returnByValue": true, "awaitPromise": true });
        let mut result = self.try_call("Runtime.evaluate", options)?;
        match result["exceptionDetails"].take() {
            Value::Null => Ok(result["result"]["value"].take()),
            failure => Err(failure),
        }
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.try_call(method, params).unwrap_or_else(|failure| panic!("{method}: {failure}"))
    }

    fn try_call(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        self.calls += 1;
        let mut call = json!({ "id": self.calls, "method": method, "params": params });
        if let Some(session) = &self.session {
            call["sessionId"] = session.clone();
        }
        self.child.stdin.as_mut().unwrap().write_all(format!("{call}\0").as_bytes()).unwrap();
        loop {
            let mut message =
                self.messages.recv_timeout(PATIENCE).expect("an answer from Chromium");
            if message["id"] == self.calls {
                return message.get("result").cloned().ok_or(message);
            }
            let is_breach = message["params"]["entry"]["source"] == "security";
            if is_breach || message["method"] == "Runtime.exceptionThrown" {
                self.faults.push(message["params"].take());
            }
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium is first asked to end, because it then takes its other processes with it.
        let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
        poll(PATIENCE, || self.child.try_wait().ok().flatten());
        let _ = self.child.kill();
    }
}
