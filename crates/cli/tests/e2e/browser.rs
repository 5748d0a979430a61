//! Drives headless Chromium through its DevTools protocol, over a pipe.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{ALLOWED, wait_until};

const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run --no-proxy-server \
    --disable-background-networking --disable-component-update --disable-sync --disable-dev-shm-usage \
    --window-size=1280,900";

pub struct Browser {
    child: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    last_id: u64,
    /// What has happened that was not asked for.
    events: Vec<Value>,
    _profile: TempDir,
}

fn program() -> PathBuf {
    let folders: Vec<PathBuf> = std::env::split_paths(&std::env::var_os("PATH").unwrap()).collect();
    let names = ["chromium-headless-shell", "chromium", "google-chrome"].into_iter();
    let mut paths = names.flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
    paths.find(|path| path.exists()).expect("there is no Chromium; `scripts/setup test` installs it")
}

impl Browser {
    /// Starts one that can reach some ports of 127.0.0.1, and nothing else. It knows each by the first number of a pair.
    pub fn start(ports: &[(u16, u16)]) -> Browser {
        let profile: TempDir = tempfile::tempdir().unwrap();
        let rules: String =
            ports.iter().map(|(known, port)| format!("MAP 127.0.0.1:{known} 127.0.0.1:{port},")).collect();
        let mut command = Command::new("sh");
        command.args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null"#]).arg(program());
        command.args(FLAGS.split_whitespace()).arg(format!("--host-resolver-rules={rules}MAP * ~NOTFOUND"));
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let mut child: Child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (replies, (sender, messages)) = (BufReader::new(child.stdout.take().unwrap()), mpsc::channel());
        std::thread::spawn(move || {
            replies.split(0).map_while(Result::ok).try_for_each(|it| sender.send(serde_json::from_slice(&it).unwrap()))
        });
        let mut browser = Browser { child, messages, session: None, last_id: 0, events: Vec::new(), _profile: profile };
        let target: Value = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attach: Value = json!({ "targetId": target["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Page", "Runtime", "Network", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    fn next(&self) -> Value {
        self.messages.recv_timeout(ALLOWED).expect("Chromium has ended, or does not answer")
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut request: Value = json!({ "id": self.last_id, "method": method, "params": params });
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        self.child.stdin.as_mut().unwrap().write_all(format!("{request}\0").as_bytes()).unwrap();
        loop {
            let mut message: Value = self.next();
            if message["id"] == self.last_id {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            assert_ne!(message["method"], "Page.javascriptDialogOpening", "{message}");
            self.events.push(message);
        }
    }

    pub fn open(&mut self, url: &str) {
        self.events.clear();
        self.call("Page.navigate", json!({ "url": url }));
        while self.events.iter().all(|event| event["method"] != "Page.loadEventFired") {
            self.events.push(self.next());
        }
    }

    pub fn open_file(&mut self, path: &Path) {
        self.open(&format!("file://{}", path.display()));
    }

    /// The value of an expression, once the page has drawn what it had to.
    #[track_caller]
    pub fn value(&mut self, script: &str) -> Value {
        let expression: String = format!("new Promise(requestAnimationFrame).then(() => {script})");
        let params: Value = json!({ "expression": expression, "awaitPromise": true, "returnByValue": true });
        let mut reply: Value = self.call("Runtime.evaluate", params);
        assert!(reply["exceptionDetails"].is_null(), "{script}: {reply}");
        reply["result"]["value"].take()
    }

    /// The text of all that a selector matches, a line for each.
    #[track_caller]
    pub fn text(&mut self, selector: &str) -> String {
        let all: String = format!("[...document.querySelectorAll({})]", json!(selector));
        self.value(&format!("{all}.map(it => it.innerText).join('\\n')")).as_str().unwrap().into()
    }

    /// A point within an element, by its shares of the width and the height. The element is brought into sight.
    #[track_caller]
    pub fn point(&mut self, selector: &str, [x, y]: [f64; 2]) -> [f64; 2] {
        let script: String = format!(
            "{{ const it = document.querySelector({}); it.scrollIntoView({{block: 'center'}});
            const box = it.getBoundingClientRect(); return [box.x + {x} * box.width, box.y + {y} * box.height]; }}",
            json!(selector)
        );
        serde_json::from_value(self.value(&script)).unwrap()
    }

    /// Moves the mouse through these points, with its button down from the first to the last.
    pub fn drag(&mut self, from: [f64; 2], to: [f64; 2]) {
        for (kind, [x, y]) in [("mousePressed", from), ("mouseMoved", to), ("mouseReleased", to)] {
            let event: Value = json!({ "type": kind, "x": x, "y": y, "button": "left", "clickCount": 1 });
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        let point: [f64; 2] = self.point(selector, [0.5, 0.5]);
        self.drag(point, point);
    }

    pub fn press(&mut self, key: &str) {
        self.call("Input.dispatchKeyEvent", json!({ "type": "keyDown", "key": key }));
    }

    /// One field of the events of a kind since the page was opened.
    pub fn seen(&self, method: &str, field: &str) -> Vec<String> {
        let events = self.events.iter().filter(|event| event["method"] == method);
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        events.filter_map(|event| event["params"].pointer(field).map(text)).collect()
    }
}

impl Drop for Browser {
    /// Chromium ends, with its helpers, when its pipe closes.
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        if wait_until("Chromium's end", || self.child.try_wait().is_ok_and(|status| status.is_some())).is_err() {
            let _ = self.child.kill();
        }
    }
}
