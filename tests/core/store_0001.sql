-- A store as format 0001 wrote it. Never edit this: every later release must open it.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE arrivals (
	run_id INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	captured_at DOUBLE NOT NULL, 
	PRIMARY KEY (run_id, position), 
	FOREIGN KEY(run_id) REFERENCES runs (id) ON DELETE CASCADE
);
CREATE TABLE calibrations (
	namespace TEXT NOT NULL, 
	name TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (namespace, name, "key")
);
CREATE TABLE captures (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	namespace TEXT NOT NULL, 
	source TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	share DOUBLE NOT NULL, 
	captured_at DOUBLE NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	body TEXT NOT NULL, 
	UNIQUE (namespace, source, "key")
);
CREATE TABLE cases (
	run_id INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	id TEXT NOT NULL, 
	strata TEXT, 
	body TEXT NOT NULL, 
	PRIMARY KEY (run_id, position), 
	FOREIGN KEY(run_id) REFERENCES runs (id) ON DELETE CASCADE
);
INSERT INTO "cases" VALUES(1,0,'key0','"0"',NULL,'{"id":"0","key":"key0","inputs":{"row":0},"hidden":{"label":"secret"}}');
INSERT INTO "cases" VALUES(1,1,'key1','"1"',NULL,'{"id":"1","key":"key1","inputs":{"row":1},"hidden":{"label":"secret"}}');
INSERT INTO "cases" VALUES(1,2,'key2','"2"',NULL,'{"id":"2","key":"key2","inputs":{"row":2},"hidden":{"label":"secret"}}');
CREATE TABLE documents (
	run_id INTEGER NOT NULL, 
	definition TEXT NOT NULL, 
	snapshot TEXT, 
	scorecard TEXT, 
	PRIMARY KEY (run_id), 
	FOREIGN KEY(run_id) REFERENCES runs (id) ON DELETE CASCADE
);
INSERT INTO "documents" VALUES(1,'{"spec":{"dataset":{"path":"cases.csv"},"variants":[{"name":"a","version":"a","python":{"function":"app:f"}},{"name":"b","version":"b","python":{"function":"app:f"}}],"metrics":[{"name":"quality","value":{}}],"gate":{"confidence":0.5,"rules":[{"metric":"score","atLeast":0.5}]}},"judges":{},"calibrations":{}}','{"digest":"607ed63ecba3338dbca25cdcfe61ac3e","size":3,"columns":["row","label"],"files":{},"redirected":[],"majority":null,"prompt":null}','{"experiment":"test","run":1,"phase":"Succeeded","reason":"Finished","message":"","description":"","verdict":"Passed","best":"b","baseline":"a","tied":["a"],"rankedBy":"score","dataset":{"cases":3,"digest":"607ed63ecba3338dbca25cdcfe61ac3e","unit":"case","holdout":0},"spent":{"usd":0.0,"calls":0,"tokens":0,"evaluated":6,"reused":0},"progress":{"done":6,"planned":6,"saved":0},"gate":{"candidate":"b","comparisons":1,"rules":[{"rule":"score at least 0.5","verdict":"Passed","value":0.6666666666666666,"low":0.6666666666666666,"high":0.6666666666666666,"threshold":0.5,"casesNeeded":null,"message":"The mean is 0.667 (bounds 0.667 to 0.667), and must be at least 0.5."}]},"search":null,"findings":["a (1) failed on some cases, which score 0."],"bestVariant":{"name":"b","version":"b","python":{"function":"app:f"}},"results":[{"name":"b","variant":"b","params":{},"phase":"Succeeded","message":null,"role":"contestant","number":1,"split":null,"searchScore":null,"parent":null,"cases":3,"errors":0,"missing":0,"truncated":0,"metrics":{"score":{"mean":0.6666666666666666,"stderr":0.33333333333333337,"low":0.061738729711709295,"high":1.0,"cases":3,"vsBaseline":{"delta":0.3333333333333333,"stderr":0.33333333333333337,"low":-0.6197950323045616,"high":0.9382612702882906,"fixed":1,"broke":0},"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null},"quality":{"mean":0.6666666666666666,"stderr":0.33333333333333337,"low":0.061738729711709295,"high":1.0,"cases":3,"vsBaseline":{"delta":0.3333333333333333,"stderr":0.33333333333333337,"low":-0.6197950323045616,"high":0.9382612702882906,"fixed":1,"broke":0},"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null},"cost":{"mean":0.01,"stderr":0.0,"low":0.01,"high":0.01,"cases":3,"vsBaseline":{"delta":0.0033333333333333335,"stderr":0.0033333333333333335,"low":-0.011008842432498212,"high":0.01767550909916488,"fixed":0,"broke":1},"p50":0.01,"p95":0.01,"passAtK":null,"passAllK":null,"corrected":null},"latency":{"mean":1.0,"stderr":0.0,"low":1.0,"high":1.0,"cases":3,"vsBaseline":{"delta":0.333,"stderr":0.33299999999999996,"low":-1.0997833590065713,"high":1.7657833590065712,"fixed":0,"broke":1},"p50":1.0,"p95":1.0,"passAtK":null,"passAllK":null,"corrected":null},"tokens":{"mean":10.0,"stderr":0.0,"low":10.0,"high":10.0,"cases":3,"vsBaseline":{"delta":3.3333333333333335,"stderr":3.333333333333333,"low":-11.008842432498211,"high":17.675509099164877,"fixed":0,"broke":1},"p50":10.0,"p95":10.0,"passAtK":null,"passAllK":null,"corrected":null},"errors":{"mean":0.0,"stderr":0.0,"low":0.0,"high":0.70143287000623,"cases":3,"vsBaseline":{"delta":-0.3333333333333333,"stderr":0.33333333333333337,"low":-0.9382612702882906,"high":0.6197950323045616,"fixed":1,"broke":0},"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null}},"slices":[]},{"name":"a","variant":"a","params":{},"phase":"Succeeded","message":null,"role":"contestant","number":0,"split":null,"searchScore":null,"parent":null,"cases":3,"errors":1,"missing":0,"truncated":0,"metrics":{"score":{"mean":0.3333333333333333,"stderr":0.33333333333333337,"low":0.0,"high":0.9382612702882906,"cases":3,"vsBaseline":null,"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null},"quality":{"mean":0.3333333333333333,"stderr":0.33333333333333337,"low":0.0,"high":0.9382612702882906,"cases":3,"vsBaseline":null,"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null},"cost":{"mean":0.006666666666666667,"stderr":0.0033333333333333335,"low":0.0,"high":0.021008842432498214,"cases":3,"vsBaseline":null,"p50":0.01,"p95":0.01,"passAtK":null,"passAllK":null,"corrected":null},"latency":{"mean":0.6669999999999999,"stderr":0.333,"low":0.0,"high":2.0997833590065715,"cases":3,"vsBaseline":null,"p50":1.0,"p95":1.0,"passAtK":null,"passAllK":null,"corrected":null},"tokens":{"mean":6.666666666666667,"stderr":3.3333333333333335,"low":0.0,"high":21.008842432498213,"cases":3,"vsBaseline":null,"p50":10.0,"p95":10.0,"passAtK":null,"passAllK":null,"corrected":null},"errors":{"mean":0.3333333333333333,"stderr":0.33333333333333337,"low":0.0,"high":0.9382612702882906,"cases":3,"vsBaseline":null,"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null}},"slices":[]}]}');
CREATE TABLE experiments (
	id INTEGER NOT NULL, 
	namespace TEXT NOT NULL, 
	name TEXT NOT NULL, 
	last_run INTEGER NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE (namespace, name)
);
INSERT INTO "experiments" VALUES(1,'team','test',1);
CREATE TABLE leases (
	run_id INTEGER NOT NULL, 
	worker TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (run_id, worker), 
	FOREIGN KEY(run_id) REFERENCES runs (id) ON DELETE CASCADE
);
INSERT INTO "leases" VALUES(1,'runner-1','{"worker":"runner-1","owner":"runner-1","pool":["evaluate",null],"sequence":3,"tasks":[],"spent":{},"ceiling":[0.0,0.0,0.0],"concurrency":0,"portion":0,"hungry":false,"live":false}');
CREATE TABLE memos (
	experiment_id INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	run_id INTEGER NOT NULL, 
	value TEXT, 
	PRIMARY KEY (experiment_id, "key"), 
	FOREIGN KEY(experiment_id) REFERENCES experiments (id) ON DELETE CASCADE, 
	FOREIGN KEY(run_id) REFERENCES runs (id) ON DELETE CASCADE
);
CREATE TABLE results (
	trial_id INTEGER NOT NULL, 
	slot INTEGER NOT NULL, 
	reused BOOLEAN NOT NULL, 
	truncated BOOLEAN NOT NULL, 
	measures TEXT, 
	missing TEXT, 
	reasons TEXT, 
	output TEXT, 
	PRIMARY KEY (trial_id, slot), 
	FOREIGN KEY(trial_id) REFERENCES trials (id) ON DELETE CASCADE
);
INSERT INTO "results" VALUES(1,0,0,0,'{"quality":0.0,"score":0.0,"errors":0.0,"latency":1.0,"tokens":10,"cost":0.01}',NULL,NULL,'{"value":0.0,"usage":{"calls":1,"input_tokens":5,"output_tokens":5,"usd":0.01},"latency":1.0}');
INSERT INTO "results" VALUES(2,0,0,0,'{"quality":1.0,"score":1.0,"errors":0.0,"latency":1.0,"tokens":10,"cost":0.01}',NULL,NULL,'{"value":1.0,"usage":{"calls":1,"input_tokens":5,"output_tokens":5,"usd":0.01},"latency":1.0}');
INSERT INTO "results" VALUES(1,1,0,0,'{"quality":1.0,"score":1.0,"errors":0.0,"latency":1.0,"tokens":10,"cost":0.01}',NULL,NULL,'{"value":1.0,"usage":{"calls":1,"input_tokens":5,"output_tokens":5,"usd":0.01},"latency":1.0}');
INSERT INTO "results" VALUES(2,1,0,0,'{"quality":1.0,"score":1.0,"errors":0.0,"latency":1.0,"tokens":10,"cost":0.01}',NULL,NULL,'{"value":1.0,"usage":{"calls":1,"input_tokens":5,"output_tokens":5,"usd":0.01},"latency":1.0}');
INSERT INTO "results" VALUES(1,2,0,0,'{"quality":0.0,"score":0.0,"errors":1.0,"latency":0.001,"tokens":0,"cost":0.0}',NULL,NULL,'{"error":"ValueError: no","usage":{},"latency":0.001}');
INSERT INTO "results" VALUES(2,2,0,0,'{"quality":0.0,"score":0.0,"errors":0.0,"latency":1.0,"tokens":10,"cost":0.01}',NULL,NULL,'{"value":0.0,"usage":{"calls":1,"input_tokens":5,"output_tokens":5,"usd":0.01},"latency":1.0}');
CREATE TABLE runs (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	experiment_id INTEGER NOT NULL, 
	number INTEGER NOT NULL, 
	tags TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	ended_at DOUBLE, 
	phase TEXT NOT NULL, 
	verdict TEXT, 
	fingerprint TEXT NOT NULL, 
	triggers TEXT NOT NULL, 
	epoch INTEGER NOT NULL, 
	repeats INTEGER NOT NULL, 
	status TEXT NOT NULL, 
	UNIQUE (experiment_id, number), 
	FOREIGN KEY(experiment_id) REFERENCES experiments (id) ON DELETE CASCADE
);
INSERT INTO "runs" VALUES(1,1,1,'["v1"]',1000000.0,1000000.0,'Succeeded','Passed','ec9d96be4b1b7b7e4549f33290a2a243','{}',1,1,'{}');
CREATE TABLE subscriptions (
	run_id INTEGER NOT NULL, 
	namespace TEXT NOT NULL, 
	source TEXT NOT NULL, 
	sample DOUBLE NOT NULL, 
	keep DOUBLE NOT NULL, 
	since DOUBLE NOT NULL, 
	until DOUBLE NOT NULL, 
	wanted INTEGER NOT NULL, 
	cursor INTEGER NOT NULL, 
	erased INTEGER NOT NULL, 
	settled INTEGER NOT NULL, 
	hidden TEXT NOT NULL, 
	PRIMARY KEY (run_id), 
	FOREIGN KEY(run_id) REFERENCES runs (id) ON DELETE CASCADE
);
CREATE TABLE trials (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	run_id INTEGER NOT NULL, 
	number INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	variant TEXT NOT NULL, 
	params TEXT NOT NULL, 
	origin TEXT NOT NULL, 
	point TEXT NOT NULL, 
	"key" TEXT, 
	source INTEGER, 
	target INTEGER NOT NULL, 
	stop BOOLEAN NOT NULL, 
	failure TEXT, 
	parent TEXT, 
	reason TEXT NOT NULL, 
	UNIQUE (run_id, point), 
	FOREIGN KEY(run_id) REFERENCES runs (id) ON DELETE CASCADE
);
INSERT INTO "trials" VALUES(1,1,0,'"a"','a','{}','declared','7fe2d3517b42423581cd1e74496360ac','3d737d05d056b4cf8a3125381ae05734',NULL,3,0,NULL,NULL,'""');
INSERT INTO "trials" VALUES(2,1,1,'"b"','b','{}','declared','fe572e8c5b3073f93c5b0a2acbbd4c9c','932da395adcc38cb55972f571ee3fb74',NULL,3,0,NULL,NULL,'""');
CREATE INDEX ix_captures_expires_at ON captures (expires_at);
CREATE INDEX captures_by_source ON captures (namespace, source, id);
CREATE INDEX cases_by_key ON cases (run_id, "key");
CREATE INDEX ix_trials_key ON trials ("key");
CREATE INDEX ix_memos_run_id ON memos (run_id);
CREATE INDEX subscriptions_by_source ON subscriptions (namespace, source);
CREATE INDEX arrivals_by_time ON arrivals (run_id, captured_at);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',1);
INSERT INTO "sqlite_sequence" VALUES('trials',2);
COMMIT;
