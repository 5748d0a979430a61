//! `view`: its server, and Perfetto's own UI as its client. Every port here is one that the test has taken.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use hiptracer_testkit::Perfetto;
use rustix::process::Signal;
use serde_json::Value;

use crate::browser::Browser;
use crate::harness::{Ended, Place, Run, Running, wait_until};
use crate::job;

/// A running `view`, which is ended with the test.
struct Served {
    running: Option<Running>,
    link: String,
    port: u16,
    path: String,
}

impl Served {
    fn start(run: Run) -> Served {
        let mut running: Running = run.args(["--port", "0"]).start();
        let link: String = running.first_line();
        let address: &str = link.split_once("?url=http://127.0.0.1:").unwrap().1.split('&').next().unwrap();
        let (port, path): (&str, &str) = address.split_at(address.find('/').unwrap());
        Served { running: Some(running), port: port.parse().unwrap(), path: path.into(), link }
    }

    /// The head and the body of the reply.
    fn ask(&self, start: &str, headers: &str) -> (String, Vec<u8>) {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        let mut reply = Vec::new();
        stream.write_all(format!("{start} HTTP/1.1\r\n{headers}\r\n\r\n").as_bytes()).unwrap();
        stream.read_to_end(&mut reply).unwrap();
        let body: Vec<u8> = reply.split_off(reply.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4);
        (String::from_utf8(reply).unwrap(), body)
    }

    fn stop(&mut self) -> Option<Ended> {
        self.running.take().inspect(|running| running.signal(Signal::INT)).map(Running::finish)
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.stop();
    }
}

#[test]
fn the_server_gives_one_file_to_one_site() {
    let place = Place::new();
    job::write(&place, [0, 8]);
    place.hiptracer("export job --format perfetto --kernel relu -o expected").passes();
    let mut served = Served::start(place.hiptracer("view job --kernel relu --no-open").env("TMPDIR", place.spools()));
    assert!(served.link.starts_with("https://ui.perfetto.dev/#!/?url=") && served.path.ends_with("/job.pftrace"));
    assert_eq!(fs::read_dir(place.spools()).unwrap().count(), 0);
    let listening: String = format!(" 0100007F:{:04X} 00000000:0000 0A ", served.port);
    assert!(fs::read_to_string("/proc/net/tcp").unwrap().contains(&listening));

    let _silent = TcpStream::connect(("127.0.0.1", served.port)).unwrap();
    let get: &str = &format!("GET {}", served.path);
    let ui: &str = "Host: 127.0.0.1:9001\r\nOrigin: https://ui.perfetto.dev";
    for headers in [ui, "host: localhost"] {
        let (head, body): (String, Vec<u8>) = served.ask(get, headers);
        assert!(head.contains("Access-Control-Allow-Origin: https://ui.perfetto.dev\r\n"), "{head}");
        assert!(body == fs::read(place.path("expected")).unwrap());
    }
    for (start, headers, status) in [
        (&*format!("HEAD {}", served.path), ui, "200"),
        (&format!("OPTIONS {}", served.path), ui, "204"),
        (&format!("PUT {}", served.path), ui, "405"),
        ("POST /status", ui, "404"),
        ("GET /", ui, "404"),
        ("GET /job.pftrace", ui, "404"),
        (&format!("{get}/../../job/0.db"), ui, "404"),
        (get, "Host: 127.0.0.1.example", "403"),
        (get, "Host: localhost\r\nHost: site.example", "403"),
        (get, "Accept: */*", "403"),
        (get, "Host: localhost\r\nOrigin: https://ui.perfetto.dev.example", "403"),
        (get, "Host: localhost\r\nOrigin: null", "403"),
        ("\u{1}", ui, "400"),
    ] {
        let (head, body): (String, Vec<u8>) = served.ask(start, headers);
        assert!(head.starts_with(&format!("HTTP/1.1 {status}")) && body.is_empty(), "{start}, {headers}: {head}");
    }
    let port: u16 = served.port;
    place.hiptracer(&format!("view job --no-open --port {port}")).fails(1, &["is in use", "--port 0"]);
    place.hiptracer("view absent.db --no-open --port 0").fails(1, &["no such file"]);
    place.hiptracer("view job --no-open --port 0 --ui perfetto").fails(2, &["such as https://"]);
    let tunnel = format!("ssh -N -L 9001:127.0.0.1:{port} ");
    let link = format!("127.0.0.1:9001{}\n", served.path);
    served.stop().unwrap().by_signal(Signal::INT).said(&[&tunnel, &link]);
}

/// Serves the copy of Perfetto's UI that the tests have, and gives its port.
fn serve_ui() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port: u16 = listener.local_addr().unwrap().port();
    let answer = |mut stream: TcpStream| {
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        let name: &str = head.first()?.split(' ').nth(1)?.strip_prefix('/').filter(|name| !name.contains(".."))?;
        let kinds =
            [("html", "text/html"), ("css", "text/css"), ("js", "text/javascript"), ("wasm", "application/wasm")];
        let kind: &str = kinds.iter().find(|kind| name.ends_with(kind.0)).map_or("font/woff2", |kind| kind.1);
        let mut body: Vec<u8> = fs::read(Perfetto::ui().parent()?.join(name)).ok()?;
        // This copy may fetch from any port, and Perfetto's own may not.
        if name.ends_with("frontend_bundle.js") {
            body = String::from_utf8(body).ok()?.replacen(r#""http://127.0.0.1:*","#, "", 1).into();
        }
        stream.write_all(&[format!("HTTP/1.0 200 OK\r\nContent-Type: {kind}\r\n\r\n").as_bytes(), &body].concat()).ok()
    };
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|it| drop(std::thread::spawn(move || answer(it))))
    });
    port
}

#[test]
fn the_perfetto_ui_opens_the_link_that_the_browser_is_given() {
    let place = Place::new();
    let ui: u16 = serve_ui();
    job::write(&place, [0, 8]);
    fs::write(place.path("browser"), "#!/bin/sh\nprintf %s \"$*\" >part && mv part link").unwrap();
    fs::set_permissions(place.path("browser"), fs::Permissions::from_mode(0o755)).unwrap();
    let run: Run = place.hiptracer(&format!("view job --ui http://127.0.0.1:{ui}/index.html"));
    let mut served = Served::start(run.env("BROWSER", place.path("browser")).env("TMPDIR", place.spools()));
    place.wait_for("link");
    // Any user can list the browser's arguments, so they name a private page and not the secret.
    let page: PathBuf = fs::read_to_string(place.path("link")).unwrap().into();
    assert_eq!(page.parent(), Some(&*place.spools()));
    assert!(!page.to_string_lossy().contains(served.path.split('/').nth(1).unwrap()));
    assert_eq!(page.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let mut browser = Browser::start(&[(ui, ui), (9001, served.port)]);
    browser.open_file(&page);
    wait_until("the page to lead to the link", || {
        let history: Value = browser.call("Page.getNavigationHistory", serde_json::json!({}));
        let asked = browser.seen("Page.frameRequestedNavigation", "/url");
        format!("{history} {asked:?}").contains(&served.link)
    })
    .unwrap();

    // As through the tunnel that the command suggests.
    let mut browser = Browser::start(&[(ui, ui), (9001, served.port)]);
    browser.open(&served.link.replace(&format!("127.0.0.1:{}/", served.port), "127.0.0.1:9001/"));
    let mut text = String::new();
    let waited = wait_until("the ranks' tracks", || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        text = browser.text("body");
        text.contains("train rank 0") && text.contains("train rank 8")
    });
    assert!(waited.is_ok(), "{text}\n{:#?}", browser.seen("Log.entryAdded", "/entry/text"));
    let count: Value = browser.value(
        r#"app.trace.engine.query("SELECT count(*) AS n FROM slice WHERE name = 'relu'")
            .then(it => it.firstRow({n: 0}).n)"#,
    );
    assert_eq!(count, 32);
    served.stop().unwrap().by_signal(Signal::INT);
    assert!(!page.exists());
}
