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
INSERT INTO "cases" VALUES(1,0,'59b03aadeaedc3257644f4656d0a1277','"59b03aadeaedc325"',NULL,'{"id":"59b03aadeaedc325","key":"59b03aadeaedc3257644f4656d0a1277","inputs":{"word":"one"},"hidden":{"gold":"one"}}');
INSERT INTO "cases" VALUES(1,1,'de33f1677db4fba6b5f57d91168a95a3','"de33f1677db4fba6"',NULL,'{"id":"de33f1677db4fba6","key":"de33f1677db4fba6b5f57d91168a95a3","inputs":{"word":"two"},"hidden":{"gold":"two"}}');
INSERT INTO "cases" VALUES(1,2,'da49db404afb80217c2976a332a53c9e','"da49db404afb8021"',NULL,'{"id":"da49db404afb8021","key":"da49db404afb80217c2976a332a53c9e","inputs":{"word":"three"},"hidden":{"gold":"three"}}');
INSERT INTO "cases" VALUES(2,0,'59b03aadeaedc3257644f4656d0a1277','"59b03aadeaedc325"',NULL,'{"id":"59b03aadeaedc325","key":"59b03aadeaedc3257644f4656d0a1277","inputs":{"word":"one"},"hidden":{"gold":"one"}}');
INSERT INTO "cases" VALUES(2,1,'de33f1677db4fba6b5f57d91168a95a3','"de33f1677db4fba6"',NULL,'{"id":"de33f1677db4fba6","key":"de33f1677db4fba6b5f57d91168a95a3","inputs":{"word":"two"},"hidden":{"gold":"two"}}');
INSERT INTO "cases" VALUES(2,2,'da49db404afb80217c2976a332a53c9e','"da49db404afb8021"',NULL,'{"id":"da49db404afb8021","key":"da49db404afb80217c2976a332a53c9e","inputs":{"word":"three"},"hidden":{"gold":"three"}}');
CREATE TABLE documents (
	run_id INTEGER NOT NULL, 
	definition TEXT NOT NULL, 
	snapshot TEXT, 
	scorecard TEXT, 
	PRIMARY KEY (run_id), 
	FOREIGN KEY(run_id) REFERENCES runs (id) ON DELETE CASCADE
);
INSERT INTO "documents" VALUES(1,'{"spec":{"dataset":{"cases":[{"word":"one","gold":"one"},{"word":"two","gold":"two"},{"word":"three","gold":"three"}],"expected":"gold"},"variants":[{"name":"priced","version":"1","chat":{"model":"openai/stub","price":{"inputPerMillion":1,"outputPerMillion":2},"prompt":"{{ word }}"}},{"name":"team","version":"1","team":{"task":"Say {{ word }}","agents":[{"model":"openai/stub","name":"solo"}]}},{"name":"app","version":"1","python":{"function":"app:answer"}}],"metrics":[{"name":"accuracy","exact":{}},{"name":"fine","judge":{"name":"judge"}},{"name":"safe","weight":0,"variants":["priced","team"],"toolCalls":{"forbidden":["refund"]}}]},"judges":{"judge":{"model":"openai/judge","version":"1","questions":[{"name":"fine","ask":"Is it fine?"}]}},"calibrations":{}}','{"digest":"sha256:e30cc38be98aad11ff08704ca97f887091bee5107b89d556061c214a64ad18b9","size":3,"columns":["word","gold"],"files":{"app:answer":"686b576b05db2d524f8c51086274a0c9"},"redirected":["openai"],"case_bytes":115,"majority":"one","prompts":{}}','{"experiment":"released","run":1,"phase":"Succeeded","reason":"Finished","message":"","description":"","verdict":null,"best":"priced","baseline":"priced","tied":["app","team"],"tiedWithFloor":false,"rankedBy":"score","dataset":{"cases":3,"digest":"sha256:e30cc38be98aad11ff08704ca97f887091bee5107b89d556061c214a64ad18b9","unit":"case","holdout":0},"spent":{"usd":null,"calls":12,"tokens":555,"evaluated":9,"reused":0},"progress":{"done":9,"planned":9,"saved":0},"gate":null,"search":null,"findings":["The cost is unknown, since a model has no known price or reported no usage. Set its `price`."],"bestVariant":{"name":"priced","version":"1","chat":{"model":"openai/stub","price":{"inputPerMillion":1,"outputPerMillion":2},"prompt":"{{ word }}"}},"results":[{"name":"priced","variant":"priced","params":{},"phase":"Succeeded","message":null,"role":"contestant","number":0,"split":null,"searchScore":null,"parent":null,"cases":3,"errors":0,"missing":0,"truncated":0,"metrics":{"score":{"mean":1.0,"stderr":0.0,"low":0.29856712999376994,"high":1.0,"cases":3,"vsBaseline":null,"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null},"accuracy":{"mean":1.0,"stderr":0.0,"low":0.29856712999376994,"high":1.0,"cases":3,"vsBaseline":null,"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null},"fine":{"mean":1.0,"stderr":0.0,"low":0.29856712999376994,"high":1.0,"cases":3,"vsBaseline":null,"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null},"safe":{"mean":1.0,"stderr":0.0,"low":0.29856712999376994,"high":1.0,"cases":3,"vsBaseline":null,"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null},"cost":{"mean":3e-6,"stderr":0.0,"low":3e-6,"high":3e-6,"cases":3,"vsBaseline":null,"p50":3e-6,"p95":3e-6,"passAtK":null,"passAllK":null,"corrected":null},"latency":{"mean":0.0786766770002032,"stderr":0.06369699548125637,"low":0.0,"high":0.3527427284844702,"cases":3,"vsBaseline":null,"p50":0.01530176600044797,"p95":0.1869932900002368,"passAtK":null,"passAllK":null,"corrected":null},"tokens":{"mean":2.0,"stderr":0.0,"low":2.0,"high":2.0,"cases":3,"vsBaseline":null,"p50":2.0,"p95":2.0,"passAtK":null,"passAllK":null,"corrected":null},"errors":{"mean":0.0,"stderr":0.0,"low":0.0,"high":0.70143287000623,"cases":3,"vsBaseline":null,"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null}},"slices":[]},{"name":"app","variant":"app","params":{},"phase":"Succeeded","message":null,"role":"contestant","number":2,"split":null,"searchScore":null,"parent":null,"cases":3,"errors":0,"missing":0,"truncated":0,"metrics":{"score":{"mean":1.0,"stderr":0.0,"low":0.29856712999376994,"high":1.0,"cases":3,"vsBaseline":{"delta":0.0,"stderr":0.0,"low":-0.7899261686081777,"high":0.7899261686081777,"fixed":0,"broke":0},"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null},"accuracy":{"mean":1.0,"stderr":0.0,"low":0.29856712999376994,"high":1.0,"cases":3,"vsBaseline":{"delta":0.0,"stderr":0.0,"low":-0.7899261686081777,"high":0.7899261686081777,"fixed":0,"broke":0},"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null},"fine":{"mean":1.0,"stderr":0.0,"low":0.29856712999376994,"high":1.0,"cases":3,"vsBaseline":{"delta":0.0,"stderr":0.0,"low":-0.7899261686081777,"high":0.7899261686081777,"fixed":0,"broke":0},"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null},"cost":{"mean":0.0,"stderr":0.0,"low":0.0,"high":0.0,"cases":3,"vsBaseline":{"delta":-3e-6,"stderr":0.0,"low":-3e-6,"high":-3e-6,"fixed":3,"broke":0},"p50":0.0,"p95":0.0,"passAtK":null,"passAllK":null,"corrected":null},"latency":{"mean":0.012320875333292255,"stderr":0.000940629779180916,"low":0.008273672046215852,"high":0.01636807862036866,"cases":3,"vsBaseline":{"delta":-0.06635580166691095,"stderr":0.0646375980674586,"low":-0.46745451506559116,"high":0.33474291173176923,"fixed":3,"broke":0},"p50":0.013244221000149992,"p95":0.013275237699963327,"passAtK":null,"passAllK":null,"corrected":null},"tokens":{"mean":0.0,"stderr":0.0,"low":0.0,"high":0.0,"cases":3,"vsBaseline":{"delta":-2.0,"stderr":0.0,"low":-2.0,"high":-2.0,"fixed":3,"broke":0},"p50":0.0,"p95":0.0,"passAtK":null,"passAllK":null,"corrected":null},"errors":{"mean":0.0,"stderr":0.0,"low":0.0,"high":0.70143287000623,"cases":3,"vsBaseline":{"delta":0.0,"stderr":0.0,"low":-0.7899261686081777,"high":0.7899261686081777,"fixed":0,"broke":0},"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null}},"slices":[]},{"name":"team","variant":"team","params":{},"phase":"Succeeded","message":null,"role":"contestant","number":1,"split":null,"searchScore":null,"parent":null,"cases":3,"errors":0,"missing":0,"truncated":0,"metrics":{"score":{"mean":0.5,"stderr":0.0,"low":0.14928356499688497,"high":0.850716435003115,"cases":3,"vsBaseline":{"delta":-0.5,"stderr":0.0,"low":-0.8949630843040888,"high":0.6848892529122664,"fixed":0,"broke":3},"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null},"accuracy":{"mean":0.0,"stderr":0.0,"low":0.0,"high":0.70143287000623,"cases":3,"vsBaseline":{"delta":-1.0,"stderr":0.0,"low":-1.0,"high":0.5798523372163553,"fixed":0,"broke":3},"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null},"fine":{"mean":1.0,"stderr":0.0,"low":0.29856712999376994,"high":1.0,"cases":3,"vsBaseline":{"delta":0.0,"stderr":0.0,"low":-0.7899261686081777,"high":0.7899261686081777,"fixed":0,"broke":0},"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null},"safe":{"mean":1.0,"stderr":0.0,"low":0.29856712999376994,"high":1.0,"cases":3,"vsBaseline":{"delta":0.0,"stderr":0.0,"low":-0.7899261686081777,"high":0.7899261686081777,"fixed":0,"broke":0},"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null},"latency":{"mean":0.017978461666643852,"stderr":0.0032821240669771087,"low":0.003856621590488383,"high":0.03210030174279932,"cases":3,"vsBaseline":{"delta":-0.06069821533355935,"stderr":0.0604161019566667,"low":-0.4356010812799715,"high":0.3142046506128528,"fixed":3,"broke":0},"p50":0.01486594200014224,"p95":0.023572447499827832,"passAtK":null,"passAllK":null,"corrected":null},"tokens":{"mean":4.0,"stderr":0.0,"low":4.0,"high":4.0,"cases":3,"vsBaseline":{"delta":2.0,"stderr":0.0,"low":2.0,"high":2.0,"fixed":0,"broke":3},"p50":4.0,"p95":4.0,"passAtK":null,"passAllK":null,"corrected":null},"errors":{"mean":0.0,"stderr":0.0,"low":0.0,"high":0.70143287000623,"cases":3,"vsBaseline":{"delta":0.0,"stderr":0.0,"low":-0.7899261686081777,"high":0.7899261686081777,"fixed":0,"broke":0},"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null}},"slices":[]}]}');
INSERT INTO "documents" VALUES(2,'{"spec":{"dataset":{"cases":[{"word":"one","gold":"one"},{"word":"two","gold":"two"},{"word":"three","gold":"three"}],"expected":"gold"},"variants":[{"name":"priced","version":"1","chat":{"model":"openai/stub","price":{"inputPerMillion":1,"outputPerMillion":2},"prompt":"{{ word }}"}},{"name":"team","version":"1","team":{"task":"Say {{ word }}","agents":[{"model":"openai/stub","name":"solo"}]}},{"name":"app","version":"1","python":{"function":"app:answer"}}],"metrics":[{"name":"accuracy","exact":{}},{"name":"fine","judge":{"name":"judge"}},{"name":"safe","weight":0,"variants":["priced","team"],"toolCalls":{"forbidden":["refund"]}}]},"judges":{"judge":{"model":"openai/judge","version":"1","questions":[{"name":"fine","ask":"Is it fine?"}]}},"calibrations":{}}','{"digest":"sha256:e30cc38be98aad11ff08704ca97f887091bee5107b89d556061c214a64ad18b9","size":3,"columns":["word","gold"],"files":{"app:answer":"686b576b05db2d524f8c51086274a0c9"},"redirected":["openai"],"case_bytes":115,"majority":"one","prompts":{}}','{"experiment":"released","run":2,"phase":"Succeeded","reason":"Finished","message":"","description":"","verdict":null,"best":"priced","baseline":"priced","tied":["app","team"],"tiedWithFloor":false,"rankedBy":"score","dataset":{"cases":3,"digest":"sha256:e30cc38be98aad11ff08704ca97f887091bee5107b89d556061c214a64ad18b9","unit":"case","holdout":0},"spent":{"usd":0.0,"calls":0,"tokens":0,"evaluated":0,"reused":9},"progress":{"done":9,"planned":9,"saved":0},"gate":null,"search":null,"findings":[],"bestVariant":{"name":"priced","version":"1","chat":{"model":"openai/stub","price":{"inputPerMillion":1,"outputPerMillion":2},"prompt":"{{ word }}"}},"results":[{"name":"priced","variant":"priced","params":{},"phase":"Succeeded","message":null,"role":"contestant","number":0,"split":null,"searchScore":null,"parent":null,"cases":3,"errors":0,"missing":0,"truncated":0,"metrics":{"score":{"mean":1.0,"stderr":0.0,"low":0.29856712999376994,"high":1.0,"cases":3,"vsBaseline":null,"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null},"accuracy":{"mean":1.0,"stderr":0.0,"low":0.29856712999376994,"high":1.0,"cases":3,"vsBaseline":null,"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null},"fine":{"mean":1.0,"stderr":0.0,"low":0.29856712999376994,"high":1.0,"cases":3,"vsBaseline":null,"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null},"safe":{"mean":1.0,"stderr":0.0,"low":0.29856712999376994,"high":1.0,"cases":3,"vsBaseline":null,"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null},"cost":{"mean":3e-6,"stderr":0.0,"low":3e-6,"high":3e-6,"cases":3,"vsBaseline":null,"p50":3e-6,"p95":3e-6,"passAtK":null,"passAllK":null,"corrected":null},"latency":{"mean":0.0786766770002032,"stderr":0.06369699548125637,"low":0.0,"high":0.3527427284844702,"cases":3,"vsBaseline":null,"p50":0.01530176600044797,"p95":0.1869932900002368,"passAtK":null,"passAllK":null,"corrected":null},"tokens":{"mean":2.0,"stderr":0.0,"low":2.0,"high":2.0,"cases":3,"vsBaseline":null,"p50":2.0,"p95":2.0,"passAtK":null,"passAllK":null,"corrected":null},"errors":{"mean":0.0,"stderr":0.0,"low":0.0,"high":0.70143287000623,"cases":3,"vsBaseline":null,"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null}},"slices":[]},{"name":"app","variant":"app","params":{},"phase":"Succeeded","message":null,"role":"contestant","number":2,"split":null,"searchScore":null,"parent":null,"cases":3,"errors":0,"missing":0,"truncated":0,"metrics":{"score":{"mean":1.0,"stderr":0.0,"low":0.29856712999376994,"high":1.0,"cases":3,"vsBaseline":{"delta":0.0,"stderr":0.0,"low":-0.7899261686081777,"high":0.7899261686081777,"fixed":0,"broke":0},"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null},"accuracy":{"mean":1.0,"stderr":0.0,"low":0.29856712999376994,"high":1.0,"cases":3,"vsBaseline":{"delta":0.0,"stderr":0.0,"low":-0.7899261686081777,"high":0.7899261686081777,"fixed":0,"broke":0},"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null},"fine":{"mean":1.0,"stderr":0.0,"low":0.29856712999376994,"high":1.0,"cases":3,"vsBaseline":{"delta":0.0,"stderr":0.0,"low":-0.7899261686081777,"high":0.7899261686081777,"fixed":0,"broke":0},"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null},"cost":{"mean":0.0,"stderr":0.0,"low":0.0,"high":0.0,"cases":3,"vsBaseline":{"delta":-3e-6,"stderr":0.0,"low":-3e-6,"high":-3e-6,"fixed":3,"broke":0},"p50":0.0,"p95":0.0,"passAtK":null,"passAllK":null,"corrected":null},"latency":{"mean":0.012320875333292255,"stderr":0.000940629779180916,"low":0.008273672046215852,"high":0.01636807862036866,"cases":3,"vsBaseline":{"delta":-0.06635580166691095,"stderr":0.0646375980674586,"low":-0.46745451506559116,"high":0.33474291173176923,"fixed":3,"broke":0},"p50":0.013244221000149992,"p95":0.013275237699963327,"passAtK":null,"passAllK":null,"corrected":null},"tokens":{"mean":0.0,"stderr":0.0,"low":0.0,"high":0.0,"cases":3,"vsBaseline":{"delta":-2.0,"stderr":0.0,"low":-2.0,"high":-2.0,"fixed":3,"broke":0},"p50":0.0,"p95":0.0,"passAtK":null,"passAllK":null,"corrected":null},"errors":{"mean":0.0,"stderr":0.0,"low":0.0,"high":0.70143287000623,"cases":3,"vsBaseline":{"delta":0.0,"stderr":0.0,"low":-0.7899261686081777,"high":0.7899261686081777,"fixed":0,"broke":0},"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null}},"slices":[]},{"name":"team","variant":"team","params":{},"phase":"Succeeded","message":null,"role":"contestant","number":1,"split":null,"searchScore":null,"parent":null,"cases":3,"errors":0,"missing":0,"truncated":0,"metrics":{"score":{"mean":0.5,"stderr":0.0,"low":0.14928356499688497,"high":0.850716435003115,"cases":3,"vsBaseline":{"delta":-0.5,"stderr":0.0,"low":-0.8949630843040888,"high":0.6848892529122664,"fixed":0,"broke":3},"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null},"accuracy":{"mean":0.0,"stderr":0.0,"low":0.0,"high":0.70143287000623,"cases":3,"vsBaseline":{"delta":-1.0,"stderr":0.0,"low":-1.0,"high":0.5798523372163553,"fixed":0,"broke":3},"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null},"fine":{"mean":1.0,"stderr":0.0,"low":0.29856712999376994,"high":1.0,"cases":3,"vsBaseline":{"delta":0.0,"stderr":0.0,"low":-0.7899261686081777,"high":0.7899261686081777,"fixed":0,"broke":0},"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null},"safe":{"mean":1.0,"stderr":0.0,"low":0.29856712999376994,"high":1.0,"cases":3,"vsBaseline":{"delta":0.0,"stderr":0.0,"low":-0.7899261686081777,"high":0.7899261686081777,"fixed":0,"broke":0},"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null},"latency":{"mean":0.017978461666643852,"stderr":0.0032821240669771087,"low":0.003856621590488383,"high":0.03210030174279932,"cases":3,"vsBaseline":{"delta":-0.06069821533355935,"stderr":0.0604161019566667,"low":-0.4356010812799715,"high":0.3142046506128528,"fixed":3,"broke":0},"p50":0.01486594200014224,"p95":0.023572447499827832,"passAtK":null,"passAllK":null,"corrected":null},"tokens":{"mean":4.0,"stderr":0.0,"low":4.0,"high":4.0,"cases":3,"vsBaseline":{"delta":2.0,"stderr":0.0,"low":2.0,"high":2.0,"fixed":0,"broke":3},"p50":4.0,"p95":4.0,"passAtK":null,"passAllK":null,"corrected":null},"errors":{"mean":0.0,"stderr":0.0,"low":0.0,"high":0.70143287000623,"cases":3,"vsBaseline":{"delta":0.0,"stderr":0.0,"low":-0.7899261686081777,"high":0.7899261686081777,"fixed":0,"broke":0},"p50":null,"p95":null,"passAtK":null,"passAllK":null,"corrected":null}},"slices":[]}]}');
CREATE TABLE experiments (
	id INTEGER NOT NULL, 
	namespace TEXT NOT NULL, 
	name TEXT NOT NULL, 
	last_run INTEGER NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE (namespace, name)
);
INSERT INTO "experiments" VALUES(1,'','released',2);
CREATE TABLE leases (
	run_id INTEGER NOT NULL, 
	worker TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (run_id, worker), 
	FOREIGN KEY(run_id) REFERENCES runs (id) ON DELETE CASCADE
);
INSERT INTO "leases" VALUES(1,'fde293730525b64b','{"worker":"fde293730525b64b","owner":"00dd329ae6056223","pool":["evaluate",null],"sequence":7,"tasks":[],"spent":{"calls":12,"input_tokens":516,"output_tokens":39,"usd":9e-6,"unpriced":9},"ceiling":[0.0,0.0,0.0],"concurrency":0,"portion":0,"hungry":false,"live":false}');
INSERT INTO "leases" VALUES(2,'b0ea62cfd9c9d785','{"worker":"b0ea62cfd9c9d785","owner":"b334c1baf2e59965","pool":["evaluate",null],"sequence":4,"tasks":[],"spent":{"usd":0.0},"ceiling":[0.0,0.0,0.0],"concurrency":0,"portion":0,"hungry":false,"live":false}');
CREATE TABLE memos (
	experiment_id INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	run_id INTEGER NOT NULL, 
	value TEXT, 
	PRIMARY KEY (experiment_id, "key"), 
	FOREIGN KEY(experiment_id) REFERENCES experiments (id) ON DELETE CASCADE, 
	FOREIGN KEY(run_id) REFERENCES runs (id) ON DELETE CASCADE
);
INSERT INTO "memos" VALUES(1,'539c1a054b0e852b5d5a75ebcf415e84',1,'["yes","It is."]');
INSERT INTO "memos" VALUES(1,'5b798cd21cdfe8b069563e6c754fd2b4',1,'["yes","It is."]');
INSERT INTO "memos" VALUES(1,'29ad1a599fb71842eafb461cd52314af',1,'["yes","It is."]');
INSERT INTO "memos" VALUES(1,'56adbf7a0cbc1ee6d13dc84b47b1c5c1',1,'["yes","It is."]');
INSERT INTO "memos" VALUES(1,'6d82fe02eecfd913dc65d212049f8f1d',1,'["yes","It is."]');
INSERT INTO "memos" VALUES(1,'f1b4c0a4be85b7f9f8711a0b3093db32',1,'["yes","It is."]');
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
INSERT INTO "results" VALUES(1,0,0,0,'{"accuracy":1.0,"safe":1.0,"fine":1.0,"score":1.0,"errors":0.0,"latency":0.20607012600021335,"tokens":2,"cost":3e-6}',NULL,'{"fine":"yes: It is."}','{"value":"one","usage":{"calls":1,"input_tokens":1,"output_tokens":1,"usd":3e-6},"latency":0.20607012600021335}');
INSERT INTO "results" VALUES(2,0,0,0,'{"accuracy":0.0,"safe":1.0,"fine":1.0,"score":0.5,"errors":0.0,"latency":0.024539836999792897,"tokens":4}',NULL,'{"accuracy":"expected ''one''","fine":"yes: It is."}','{"value":"Say one","usage":{"calls":1,"input_tokens":2,"output_tokens":2,"usd":0.0,"unpriced":1},"latency":0.024539836999792897,"trajectory":[{"role":"user","content":"Say one"},{"role":"assistant","content":"Say one","agent":"solo"}]}');
INSERT INTO "results" VALUES(1,1,0,0,'{"accuracy":1.0,"safe":1.0,"fine":1.0,"score":1.0,"errors":0.0,"latency":0.01530176600044797,"tokens":2,"cost":3e-6}',NULL,'{"fine":"yes: It is."}','{"value":"two","usage":{"calls":1,"input_tokens":1,"output_tokens":1,"usd":3e-6},"latency":0.01530176600044797}');
INSERT INTO "results" VALUES(2,1,0,0,'{"accuracy":0.0,"safe":1.0,"fine":1.0,"score":0.5,"errors":0.0,"latency":0.01486594200014224,"tokens":4}',NULL,'{"accuracy":"expected ''two''","fine":"yes: It is."}','{"value":"Say two","usage":{"calls":1,"input_tokens":2,"output_tokens":2,"usd":0.0,"unpriced":1},"latency":0.01486594200014224,"trajectory":[{"role":"user","content":"Say two"},{"role":"assistant","content":"Say two","agent":"solo"}]}');
INSERT INTO "results" VALUES(1,2,0,0,'{"accuracy":1.0,"safe":1.0,"fine":1.0,"score":1.0,"errors":0.0,"latency":0.014658138999948278,"tokens":2,"cost":3e-6}',NULL,'{"fine":"yes: It is."}','{"value":"three","usage":{"calls":1,"input_tokens":1,"output_tokens":1,"usd":3e-6},"latency":0.014658138999948278}');
INSERT INTO "results" VALUES(2,2,0,0,'{"accuracy":0.0,"safe":1.0,"fine":1.0,"score":0.5,"errors":0.0,"latency":0.01452960599999642,"tokens":4}',NULL,'{"accuracy":"expected ''three''","fine":"yes: It is."}','{"value":"Say three","usage":{"calls":1,"input_tokens":2,"output_tokens":2,"usd":0.0,"unpriced":1},"latency":0.01452960599999642,"trajectory":[{"role":"user","content":"Say three"},{"role":"assistant","content":"Say three","agent":"solo"}]}');
INSERT INTO "results" VALUES(3,0,0,0,'{"accuracy":1.0,"fine":1.0,"score":1.0,"errors":0.0,"latency":0.010439720999784186,"tokens":0,"cost":0.0}',NULL,'{"fine":"yes: It is."}','{"value":"one","usage":{},"latency":0.010439720999784186}');
INSERT INTO "results" VALUES(3,1,0,0,'{"accuracy":1.0,"fine":1.0,"score":1.0,"errors":0.0,"latency":0.013244221000149992,"tokens":0,"cost":0.0}',NULL,'{"fine":"yes: It is."}','{"value":"two","usage":{},"latency":0.013244221000149992}');
INSERT INTO "results" VALUES(3,2,0,0,'{"accuracy":1.0,"fine":1.0,"score":1.0,"errors":0.0,"latency":0.013278683999942587,"tokens":0,"cost":0.0}',NULL,'{"fine":"yes: It is."}','{"value":"three","usage":{},"latency":0.013278683999942587}');
INSERT INTO "results" VALUES(4,0,1,0,'{"accuracy":1.0,"safe":1.0,"fine":1.0,"score":1.0,"errors":0.0,"latency":0.20607012600021335,"tokens":2,"cost":3e-6}',NULL,'{"fine":"yes: It is."}','{"value":"one","usage":{"calls":1,"input_tokens":1,"output_tokens":1,"usd":3e-6},"latency":0.20607012600021335}');
INSERT INTO "results" VALUES(5,0,1,0,'{"accuracy":0.0,"safe":1.0,"fine":1.0,"score":0.5,"errors":0.0,"latency":0.024539836999792897,"tokens":4}',NULL,'{"accuracy":"expected ''one''","fine":"yes: It is."}','{"value":"Say one","usage":{"calls":1,"input_tokens":2,"output_tokens":2,"usd":0.0,"unpriced":1},"latency":0.024539836999792897,"trajectory":[{"role":"user","content":"Say one"},{"role":"assistant","content":"Say one","agent":"solo"}]}');
INSERT INTO "results" VALUES(4,1,1,0,'{"accuracy":1.0,"safe":1.0,"fine":1.0,"score":1.0,"errors":0.0,"latency":0.01530176600044797,"tokens":2,"cost":3e-6}',NULL,'{"fine":"yes: It is."}','{"value":"two","usage":{"calls":1,"input_tokens":1,"output_tokens":1,"usd":3e-6},"latency":0.01530176600044797}');
INSERT INTO "results" VALUES(5,1,1,0,'{"accuracy":0.0,"safe":1.0,"fine":1.0,"score":0.5,"errors":0.0,"latency":0.01486594200014224,"tokens":4}',NULL,'{"accuracy":"expected ''two''","fine":"yes: It is."}','{"value":"Say two","usage":{"calls":1,"input_tokens":2,"output_tokens":2,"usd":0.0,"unpriced":1},"latency":0.01486594200014224,"trajectory":[{"role":"user","content":"Say two"},{"role":"assistant","content":"Say two","agent":"solo"}]}');
INSERT INTO "results" VALUES(4,2,1,0,'{"accuracy":1.0,"safe":1.0,"fine":1.0,"score":1.0,"errors":0.0,"latency":0.014658138999948278,"tokens":2,"cost":3e-6}',NULL,'{"fine":"yes: It is."}','{"value":"three","usage":{"calls":1,"input_tokens":1,"output_tokens":1,"usd":3e-6},"latency":0.014658138999948278}');
INSERT INTO "results" VALUES(5,2,1,0,'{"accuracy":0.0,"safe":1.0,"fine":1.0,"score":0.5,"errors":0.0,"latency":0.01452960599999642,"tokens":4}',NULL,'{"accuracy":"expected ''three''","fine":"yes: It is."}','{"value":"Say three","usage":{"calls":1,"input_tokens":2,"output_tokens":2,"usd":0.0,"unpriced":1},"latency":0.01452960599999642,"trajectory":[{"role":"user","content":"Say three"},{"role":"assistant","content":"Say three","agent":"solo"}]}');
INSERT INTO "results" VALUES(6,0,1,0,'{"accuracy":1.0,"fine":1.0,"score":1.0,"errors":0.0,"latency":0.010439720999784186,"tokens":0,"cost":0.0}',NULL,'{"fine":"yes: It is."}','{"value":"one","usage":{},"latency":0.010439720999784186}');
INSERT INTO "results" VALUES(6,1,1,0,'{"accuracy":1.0,"fine":1.0,"score":1.0,"errors":0.0,"latency":0.013244221000149992,"tokens":0,"cost":0.0}',NULL,'{"fine":"yes: It is."}','{"value":"two","usage":{},"latency":0.013244221000149992}');
INSERT INTO "results" VALUES(6,2,1,0,'{"accuracy":1.0,"fine":1.0,"score":1.0,"errors":0.0,"latency":0.013278683999942587,"tokens":0,"cost":0.0}',NULL,'{"fine":"yes: It is."}','{"value":"three","usage":{},"latency":0.013278683999942587}');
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
INSERT INTO "runs" VALUES(1,1,1,'[]',1.79906734747550201415e+09,1.79906734891730713844e+09,'Succeeded',NULL,'e51ff2746153ac5b1b8074392a9e5c42','{}',1,1,'{}');
INSERT INTO "runs" VALUES(2,1,2,'[]',1.79906735120873475077e+09,1.79906735180133318897e+09,'Succeeded',NULL,'e51ff2746153ac5b1b8074392a9e5c42','{}',1,1,'{}');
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
INSERT INTO "trials" VALUES(1,1,0,'"priced"','priced','{}','declared','428c03f732bc08ee842452c859813524','9531ea44850dd9c482c82dc29af958e6',NULL,3,0,NULL,NULL,'""');
INSERT INTO "trials" VALUES(2,1,1,'"team"','team','{}','declared','5ad5efc372eaea5e79aabff7aa9e87a9','b98f14f186a14838adfc6a1e8a5155c5',NULL,3,0,NULL,NULL,'""');
INSERT INTO "trials" VALUES(3,1,2,'"app"','app','{}','declared','4381ce167bc6996389356677bdba4310','219da3a151f7991f75b7f6b8e95142f1',NULL,3,0,NULL,NULL,'""');
INSERT INTO "trials" VALUES(4,2,0,'"priced"','priced','{}','declared','428c03f732bc08ee842452c859813524','9531ea44850dd9c482c82dc29af958e6',NULL,3,0,NULL,NULL,'""');
INSERT INTO "trials" VALUES(5,2,1,'"team"','team','{}','declared','5ad5efc372eaea5e79aabff7aa9e87a9','b98f14f186a14838adfc6a1e8a5155c5',NULL,3,0,NULL,NULL,'""');
INSERT INTO "trials" VALUES(6,2,2,'"app"','app','{}','declared','4381ce167bc6996389356677bdba4310','219da3a151f7991f75b7f6b8e95142f1',NULL,3,0,NULL,NULL,'""');
CREATE INDEX ix_captures_expires_at ON captures (expires_at);
CREATE INDEX captures_by_source ON captures (namespace, source, id);
CREATE INDEX cases_by_key ON cases (run_id, "key");
CREATE INDEX ix_trials_key ON trials ("key");
CREATE INDEX ix_memos_run_id ON memos (run_id);
CREATE INDEX subscriptions_by_source ON subscriptions (namespace, source);
CREATE INDEX arrivals_by_time ON arrivals (run_id, captured_at);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',2);
INSERT INTO "sqlite_sequence" VALUES('trials',6);
COMMIT;
