//! A browser's requests to the page, over plain HTTP.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
};

use super::*;

/// A client that sends exactly the headers that it holds.
#[derive(Clone)]
pub struct Visitor {
    pub address: String,
    pub headers: Vec<(&'static str, String)>,
}

pub struct Answer {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Answer {
    pub fn header(&self, name: &str) -> &str {
        let value = self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        value.unwrap_or_else(|| panic!("no {name} in {}", self.head))
    }
}

impl Visitor {
    /// One who has not used the link yet, and the link's path.
    pub fn with_link(url: &Value) -> (Self, String) {
        let url = text(url);
        let (address, path) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
        let headers = vec![("Host", address.to_owned()), ("Origin", format!("http://{address}"))];
        (Self { address: address.to_owned(), headers }, format!("/{path}"))
    }

    pub fn of(machine: &Machine) -> Self {
        let (visitor, path) = Self::with_link(&machine.ok("web --no-open")["url"]);
        visitor.enter(&path)
    }

    pub fn enter(&self, path: &str) -> Self {
        let welcome = self.get(path);
        let cookie = welcome.header("set-cookie");
        assert!(cookie.contains("; HttpOnly"), "{cookie}");
        self.with("Cookie", cookie.split(';').next())
            .with("Bedo-Proof", welcome.header("location").strip_prefix("/#proof="))
    }

    pub fn with(&self, name: &'static str, value: Option<&str>) -> Self {
        let mut changed = self.clone();
        changed.headers.retain(|(other, _)| *other != name);
        changed.headers.extend(value.map(|value| (name, value.to_owned())));
        changed
    }

    pub fn request(&self, line: &str, body: &str) -> String {
        let headers = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
        let headers: String = headers.collect();
        format!("{line} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len())
    }

    fn start(&self, line: &str, body: &str) -> TcpStream {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(self.request(line, body).as_bytes()).unwrap();
        socket
    }

    /// The lines of an operation's answer, as they come.
    pub fn stream(&self, operation: &str, args: Value) -> impl Iterator<Item = Value> + use<> {
        let lines =
            BufReader::new(self.start(&format!("POST /api/{operation}"), &args.to_string()))
                .lines();
        let body = lines.map(Result::unwrap).skip_while(|line| !line.is_empty()).skip(1);
        body.map(|line| serde_json::from_str(&line).unwrap())
    }

    pub fn send(&self, line: &str, body: &str) -> Answer {
        let mut answer = Vec::new();
        self.start(line, body).read_to_end(&mut answer).unwrap();
        let answer = String::from_utf8_lossy(&answer);
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        Answer { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send(&format!("GET {path}"), "")
    }

    pub fn call(&self, operation: &str, args: Value) -> Value {
        serde_json::from_str(&self.send(&format!("POST /api/{operation}"), &args.to_string()).body)
            .unwrap()
    }

    pub fn ok(&self, operation: &str, args: Value) -> Value {
        let mut reply = self.call(operation, args);
        assert!(reply.get("ok").is_some(), "{operation}: {reply}");
        reply["ok"].take()
    }
}
