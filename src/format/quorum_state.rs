//! `quorum-state`: a KRaft node's epoch, leader and vote.

use serde_json::{Value, json};

use super::LeaderEpoch;
use super::java::{self, Exception, Rejection};
use super::uuid::Uuid;

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct QuorumState {
    pub data_version: i32,
    pub leader_epoch: LeaderEpoch,
    pub leader_id: Option<i32>,
    pub voted_id: Option<i32>,
    pub voted_directory_id: Option<String>,
    /// Only version 0 lists them. A dynamic quorum keeps them in the log.
    pub voters: Option<Vec<i32>>,
}

impl QuorumState {
    /// The broker reads the first JSON value of the first line.
    pub fn parse(file: &[u8]) -> Result<Self, Rejection> {
        Self::parse_first_line(file).map_err(|rejection| rejection.explained(file))
    }

    /// Of a node that knows no leader and has not voted. A dynamic quorum has no `voters` here.
    pub fn unattached(leader_epoch: LeaderEpoch, voters: Option<&[i32]>) -> Self {
        Self {
            data_version: voters.is_none().into(),
            leader_epoch,
            leader_id: None,
            voted_id: None,
            voted_directory_id: None,
            voters: voters.map(<[i32]>::to_vec),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let (leader, voted) = (self.leader_id.unwrap_or(-1), self.voted_id.unwrap_or(-1));
        let file = match &self.voters {
            Some(voters) => json!({
                "clusterId": "",
                "leaderId": leader,
                "leaderEpoch": self.leader_epoch,
                "votedId": voted,
                "appliedOffset": 0,
                "currentVoters": Vec::from_iter(voters.iter().map(|id| json!({"voterId": id}))),
                "data_version": self.data_version,
            }),
            None => json!({
                "leaderId": leader,
                "leaderEpoch": self.leader_epoch,
                "votedId": voted,
                "votedDirectoryId": self.voted_directory_id.clone().unwrap_or_else(|| Uuid::ZERO.to_string()),
                "data_version": self.data_version,
            }),
        };
        file.to_string().into_bytes()
    }

    fn parse_first_line(file: &[u8]) -> Result<Self, Rejection> {
        let text = str::from_utf8(file).map_err(|error| Exception::Io.because(error.to_string()))?;
        let line = java::lines(text).next().ok_or_else(|| Exception::Io.because("it is empty"))?;
        let first = serde_json::Deserializer::from_str(line).into_iter::<Value>().next();
        let json = first
            .ok_or_else(|| Exception::Io.because("line 1 is blank"))?
            .map_err(|error| Exception::Io.because(format!("line 1 is not JSON: {error}")))?;
        let data_version = integer(&json, "data_version").map_err(|missing| Exception::Io.because(missing.reason))?;
        let text = |key: &str| json[key].as_str().map(str::to_owned).ok_or_else(|| missing(key));
        let (voters, voted_directory_id) = match data_version {
            0 => {
                text("clusterId")?;
                json["appliedOffset"].as_i64().ok_or_else(|| missing("appliedOffset"))?;
                let listed = json.get("currentVoters").ok_or_else(|| missing("currentVoters"))?;
                let ids = listed.as_array().into_iter().flatten().map(|voter| integer(voter, "voterId"));
                (Some(ids.collect::<Result<_, _>>()?), None)
            }
            1 => (None, Some(text("votedDirectoryId")?)),
            other => return Err(Exception::Runtime.because(format!("its data_version is {other}"))),
        };
        let node = |key: &str| integer(&json, key).map(|id| (id >= 0).then_some(id));
        Ok(Self {
            data_version,
            leader_epoch: LeaderEpoch(integer(&json, "leaderEpoch")?),
            leader_id: node("leaderId")?,
            voted_id: node("votedId")?,
            voted_directory_id,
            voters,
        })
    }
}

fn integer(object: &Value, key: &str) -> Result<i32, Rejection> {
    object[key].as_i64().and_then(|number| number.try_into().ok()).ok_or_else(|| missing(key))
}

fn missing(key: &str) -> Rejection {
    Exception::Runtime.because(format!("it has no valid {key}"))
}
