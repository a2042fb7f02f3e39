//! Three NATS servers with one stream on file, and just enough of their text protocol.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
};

use super::*;

pub struct Cluster {
    pub servers: Vec<Piped>,
    _folder: Machine,
}

pub struct Client(BufReader<TcpStream>);

impl Client {
    fn connect(server: usize, subject: &str) -> Self {
        let attempt = |_| {
            TcpStream::connect(("127.0.0.1", 14_220 + server as u16))
                .inspect_err(|_| rest(0.1))
                .ok()
        };
        let socket = (0..100).find_map(attempt).unwrap();
        socket.set_nodelay(true).unwrap();
        let mut client = Self(BufReader::with_capacity(1 << 16, socket));
        client.send(&format!("CONNECT {{\"verbose\":false}}\r\nSUB {subject} 1\r\n"));
        client
    }

    pub fn send(&mut self, text: &str) {
        self.0.get_mut().write_all(text.as_bytes()).unwrap();
    }

    pub fn publication(subject: &str, body: &str) -> String {
        format!("PUB {subject} answers {}\r\n{body}\r\n", body.len())
    }

    /// `None` if none comes within the socket's timeout.
    pub fn message(&mut self) -> Option<String> {
        loop {
            let mut line = String::new();
            assert!(self.0.read_line(&mut line).ok()? > 0);
            if line.starts_with("PING") {
                self.send("PONG\r\n");
            } else if line.starts_with("MSG") {
                let mut body =
                    vec![0; line.split_whitespace().last().unwrap().parse::<usize>().unwrap() + 2];
                self.0.read_exact(&mut body).unwrap();
                return Some(String::from_utf8(body).unwrap());
            }
        }
    }

    /// Asks until the servers have a leader that agrees.
    fn request(&mut self, subject: &str, body: Value) {
        self.0.get_ref().set_read_timeout(Some(Duration::from_secs(2))).unwrap();
        let is_done = |_| {
            rest(0.5);
            self.send(&Self::publication(subject, &body.to_string()));
            self.message().is_some_and(|answer| !answer.contains("\"error\""))
        };
        assert!((0..30).any(is_done), "NATS refuses {subject}");
        self.0.get_ref().set_read_timeout(Some(PATIENCE)).unwrap();
    }
}

impl Cluster {
    /// Also gives a publisher on one server and a consumer on another.
    pub fn start() -> (Self, Client, Client) {
        let folder = Machine::new("nats");
        let server = |number: usize| {
            let mut command = Command::new("nats-server");
            let line = format!(
                "-js -n n{number} -a 127.0.0.1 -p 1422{number} -sd {} --cluster_name bench \
                 --cluster nats://127.0.0.1:1622{number} --routes nats://127.0.0.1:1622{}",
                folder.path(&number.to_string()).display(),
                (number + 1) % 3
            );
            command.args(line.split(' '));
            Piped::start(command)
        };
        let servers = (0..3).map(server).collect();
        let (mut publisher, consumer) =
            (Client::connect(0, "answers"), Client::connect(1, "delivered"));
        publisher.request(
            "$JS.API.STREAM.CREATE.log",
            json!({ "name": "log", "subjects": ["said"], "storage": "file", "num_replicas": 3 }),
        );
        let config = json!({ "deliver_subject": "delivered", "ack_policy": "none" });
        publisher.request(
            "$JS.API.CONSUMER.CREATE.log",
            json!({ "stream_name": "log", "config": config }),
        );
        (Self { servers, _folder: folder }, publisher, consumer)
    }
}
