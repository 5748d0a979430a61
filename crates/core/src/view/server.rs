//! Serves one file on the loopback interface, to one web site.
//!
//! Three parties must not get it. Other users of the machine do not know its path, which is random. Other sites in the
//! user's browser are told apart by `Origin`. A site whose name has been pointed at 127.0.0.1 is told apart by `Host`.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use httparse::{EMPTY_HEADER, Request, Status};

const HEAD_BYTES: usize = 64 << 10;
const MAX_CONNECTIONS: usize = 64;
/// Browsers open connections that they never use.
const READ_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Server {
    pub file: File,
    /// The only path that is answered.
    pub path: String,
    /// The only site that may read the answer.
    pub origin: String,
}

/// Any port will do, since SSH may forward another.
fn is_loopback(host: &[u8]) -> bool {
    let name: &[u8] = host.split(|&byte| byte == b':').next().unwrap_or_default();
    name == b"127.0.0.1" || name.eq_ignore_ascii_case(b"localhost")
}

fn refuse(mut stream: &TcpStream, status: &str) -> io::Result<()> {
    stream.write_all(format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").as_bytes())
}

impl Server {
    /// Answers until the process is ended.
    pub fn run(&self, listener: &TcpListener) -> ! {
        let open: &AtomicUsize = &AtomicUsize::new(0);
        thread::scope(|scope| {
            loop {
                let Ok((stream, _)) = listener.accept() else {
                    thread::sleep(Duration::from_millis(100));
                    continue;
                };
                let serve = move || {
                    // A client that goes away is no fault of the server's.
                    let _ = self.serve_connection(&stream);
                    open.fetch_sub(1, Ordering::Relaxed);
                };
                let has_room: bool = open.fetch_add(1, Ordering::Relaxed) < MAX_CONNECTIONS;
                if !has_room || thread::Builder::new().spawn_scoped(scope, serve).is_err() {
                    open.fetch_sub(1, Ordering::Relaxed);
                }
            }
        })
    }

    fn serve_connection(&self, mut stream: &TcpStream) -> io::Result<()> {
        stream.set_read_timeout(Some(READ_TIMEOUT))?;
        let mut head: Vec<u8> = vec![0; HEAD_BYTES];
        let mut length: usize = 0;
        loop {
            let count: usize = stream.read(&mut head[length..])?;
            length += count;
            let mut headers = [EMPTY_HEADER; 100];
            let mut request = Request::new(&mut headers);
            match request.parse(&head[..length]) {
                Ok(Status::Complete(_)) => return self.answer(&request, stream),
                Ok(Status::Partial) if count > 0 => {}
                _ => return refuse(stream, "400 Bad Request"),
            }
        }
    }

    fn answer(&self, request: &Request, mut stream: &TcpStream) -> io::Result<()> {
        let all = |name: &'static str| {
            request.headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name)).map(|it| it.value)
        };
        let is_local: bool = all("Host").count() == 1 && all("Host").all(is_loopback);
        if !is_local || all("Origin").any(|origin| origin != self.origin.as_bytes()) {
            return refuse(stream, "403 Forbidden");
        }
        if request.path != Some(&self.path) {
            return refuse(stream, "404 Not Found");
        }
        let length: u64 = self.file.metadata()?.len();
        let (status, own): (&str, String) = match request.method {
            Some("GET" | "HEAD") => {
                ("200 OK", format!("Content-Type: application/octet-stream\r\nContent-Length: {length}"))
            }
            // Some browsers ask first whether a public site may reach this machine.
            Some("OPTIONS") => ("204 No Content", "Access-Control-Allow-Private-Network: true".into()),
            _ => return refuse(stream, "405 Method Not Allowed\r\nAllow: GET, HEAD, OPTIONS"),
        };
        let head: String = format!(
            "HTTP/1.1 {status}\r\n{own}\r\nAccess-Control-Allow-Origin: {}\r\nCache-Control: no-store\r\n\
             X-Content-Type-Options: nosniff\r\nConnection: close\r\n\r\n",
            self.origin
        );
        stream.write_all(head.as_bytes())?;
        let mut block: Vec<u8> = vec![0; 256 << 10];
        let mut sent: u64 = 0;
        while sent < length && request.method == Some("GET") {
            match self.file.read_at(&mut block, sent)? {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                count => stream.write_all(&block[..count]).map(|()| sent += count as u64)?,
            }
        }
        Ok(())
    }
}
