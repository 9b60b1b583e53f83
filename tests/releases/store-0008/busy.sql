BEGIN TRANSACTION;
CREATE TABLE airlock_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT airlock_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "airlock_version" VALUES('0008');
CREATE TABLE answers (
	dfid TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	review TEXT NOT NULL, 
	approval TEXT, 
	PRIMARY KEY (dfid)
);
CREATE TABLE audit (
	id INTEGER NOT NULL, 
	tenant TEXT NOT NULL, 
	at BIGINT NOT NULL, 
	kind TEXT NOT NULL, 
	entry TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "audit" VALUES(1,'acme',1798281172319988,'revision.applied','{"revision":1,"by":"local","key":"local","detail":null}');
INSERT INTO "audit" VALUES(2,'acme',1798281175428049,'rules.mined','{"by":"local","key":"local","agent":"support","rules":3}');
INSERT INTO "audit" VALUES(3,'acme',1798281175446674,'rules.active','{"by":"lead","key":"local","detail":null,"agent":"support","revision":2,"rules":["reset-6f058a","invoice-2413d1","track-598490"]}');
INSERT INTO "audit" VALUES(4,'acme',1798281175455326,'key.created','{"by":"local","key":"local","id":"55d181fcbd6a","name":"kept","role":"publisher"}');
CREATE TABLE blind_spots (
	tenant TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	PRIMARY KEY (tenant, agent)
);
CREATE TABLE breakers (
	tenant TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	handles TEXT NOT NULL, 
	state TEXT NOT NULL, 
	changed_at BIGINT, 
	changed_by TEXT, 
	detail TEXT, 
	monitor TEXT, 
	value DOUBLE, 
	threshold DOUBLE, trip TEXT, breach TEXT, owner TEXT, 
	PRIMARY KEY (tenant, agent)
);
INSERT INTO "breakers" VALUES('acme','support','{"lost":[],"now":["message"]}','closed',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE calls (
	dfid TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	tenant TEXT NOT NULL, 
	day INTEGER NOT NULL, 
	settled INTEGER NOT NULL, 
	nano_usd BIGINT NOT NULL, 
	sample TEXT NOT NULL, 
	PRIMARY KEY (dfid, number)
);
INSERT INTO "calls" VALUES('86391da775a10b344154c810efa148de',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.01}');
INSERT INTO "calls" VALUES('a7f7d53ba89e2f384ab3baed6de8b44d',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.011}');
INSERT INTO "calls" VALUES('018c210dfd8bfd95356137e665b2f374',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.113}');
INSERT INTO "calls" VALUES('0be2da693650e52b52cf47ec23b1e450',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.137}');
INSERT INTO "calls" VALUES('0cdd9b1dd25e03aa7d8e8c6e00148e62',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"invoice","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.132}');
INSERT INTO "calls" VALUES('13bc9f27194aa8d2798c675e914527a7',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.125}');
INSERT INTO "calls" VALUES('25c32e2ea91e4af681c31f7d17fdc878',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.11}');
INSERT INTO "calls" VALUES('2b4b3287df1a6462396c032b3e55c0d8',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"invoice","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.101}');
INSERT INTO "calls" VALUES('2c98d5a9ad544b2ae6665d32c3fbb1c7',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.125}');
INSERT INTO "calls" VALUES('31aef15f7d58a7126acef140b4729ab7',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"invoice","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.107}');
INSERT INTO "calls" VALUES('328d6673ea95f3c202740b2602c6851e',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"track","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.113}');
INSERT INTO "calls" VALUES('3451d55a7944b77618f718e11a8a3087',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.131}');
INSERT INTO "calls" VALUES('3748148cda702cb5116afaa4fca34716',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"track","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.082}');
INSERT INTO "calls" VALUES('3f14a4abee5faa2c021fb0d21196a7c4',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.119}');
INSERT INTO "calls" VALUES('3f7bcc351f9b2367bb01bb0203cf1c5a',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"invoice","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.11}');
INSERT INTO "calls" VALUES('4057552144ede3c438cf1d05412458a6',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"invoice","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.128}');
INSERT INTO "calls" VALUES('4c879af70ce38c12235e94dd8f7b4f62',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"invoice","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.132}');
INSERT INTO "calls" VALUES('51c14cc10ed82d29beebe95e7546a6f7',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"track","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.13}');
INSERT INTO "calls" VALUES('531c7741a6b4e73e3312903be7812676',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"track","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.125}');
INSERT INTO "calls" VALUES('53b60a8af2db83deca88b00e9f8d77c0',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.125}');
INSERT INTO "calls" VALUES('567503e7251e4ea20a5daf2391cc97e1',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"invoice","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.124}');
INSERT INTO "calls" VALUES('5d664552b9c98f401a87e355f4d84b6d',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"invoice","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.1}');
INSERT INTO "calls" VALUES('62467eb8d65f91090f758ca3a2f5c540',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"track","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.116}');
INSERT INTO "calls" VALUES('6699a33cf43503e1056ba1e9e74cb595',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"track","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.111}');
INSERT INTO "calls" VALUES('67c2d0352dd3607eab23eba11063742b',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.105}');
INSERT INTO "calls" VALUES('6a52fd53ec2de56a0f177cd1b9cd9c1f',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"invoice","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.102}');
INSERT INTO "calls" VALUES('6e8e3fb3d5c0b8716402d32fd9f680fc',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"track","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.128}');
INSERT INTO "calls" VALUES('708afcae47455c9006fa042ce778592b',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.118}');
INSERT INTO "calls" VALUES('729c99bf2905fdb3689f2891b6d8e2bf',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"invoice","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.101}');
INSERT INTO "calls" VALUES('72c21040bc87d66e9e1bbd80b10412cd',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"track","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.11}');
INSERT INTO "calls" VALUES('79e644e89d82ccbb542493084e714334',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.117}');
INSERT INTO "calls" VALUES('7d930422e60e3b7e421c314350adbc22',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"track","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.137}');
INSERT INTO "calls" VALUES('84d64852dd735baed7db2267ed829937',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"invoice","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.118}');
INSERT INTO "calls" VALUES('87f96f78697713e78b32387fcd6b861c',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.103}');
INSERT INTO "calls" VALUES('914bc0a032cf902a15495509a6af6ca7',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.127}');
INSERT INTO "calls" VALUES('93edb45b064589560a1e643b376bfd0c',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"track","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.116}');
INSERT INTO "calls" VALUES('940e266ec39f1fec1b8bda07be88bef0',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.118}');
INSERT INTO "calls" VALUES('94851121e8b23b24df250485515bb0db',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"track","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.105}');
INSERT INTO "calls" VALUES('96e70f839822290cbc036674b75150ce',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"invoice","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.102}');
INSERT INTO "calls" VALUES('9a82c61a38b906245e139d48abf76b00',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"track","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.099}');
INSERT INTO "calls" VALUES('9ae082ac78be3de03bae4f5c5ceba443',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"invoice","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.131}');
INSERT INTO "calls" VALUES('9af602ff1ce0dbb698a9d4dc183449d7',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.119}');
INSERT INTO "calls" VALUES('9b6aaf751f77ef7a7b6b9f8fd73b3996',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.126}');
INSERT INTO "calls" VALUES('9e97089d544cad3c054ede84e97415f7',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.11}');
INSERT INTO "calls" VALUES('9f9e7d71e8b34ae8b1f994db96aafb47',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"track","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.117}');
INSERT INTO "calls" VALUES('9fdff1cccc2852d5f0854a83282687ab',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"invoice","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.099}');
INSERT INTO "calls" VALUES('ac35ab2dfa4642abd144102151002a2e',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.127}');
INSERT INTO "calls" VALUES('aff88b4c92b46e599613fc287e94208a',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.112}');
INSERT INTO "calls" VALUES('b073faf834373524c5fcdd41fd4c17b3',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"invoice","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.121}');
INSERT INTO "calls" VALUES('b209210597e790b14b96fc51d44849e2',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"invoice","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.118}');
INSERT INTO "calls" VALUES('bdae21a766efade86367e87b22d747a5',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"invoice","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.137}');
INSERT INTO "calls" VALUES('bdbd08e066a3871a5a8e8842d83f9a18',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"invoice","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.114}');
INSERT INTO "calls" VALUES('bf389a96df37095f5e7d5cdcbc243118',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.125}');
INSERT INTO "calls" VALUES('c79028e60a49b633d2679362e92f82bd',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"invoice","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.062}');
INSERT INTO "calls" VALUES('c8cde987f293a37448b18667d28ed4aa',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.129}');
INSERT INTO "calls" VALUES('c9aec1c5921d08a7255edd8864854fb4',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"invoice","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.102}');
INSERT INTO "calls" VALUES('cb16f12795dd653b22ba4dc22f8a3f82',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.104}');
INSERT INTO "calls" VALUES('d10a86db05bb95839d602db2ef9ff5a9',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.12}');
INSERT INTO "calls" VALUES('d8f01b2fb9070b83e1c929f32cbe2879',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"invoice","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.109}');
INSERT INTO "calls" VALUES('da4d9654d88f33e4451df4304d39ea03',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"track","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.108}');
INSERT INTO "calls" VALUES('dbf86d583d8f6e532dfb021a390c8a3a',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"invoice","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.103}');
INSERT INTO "calls" VALUES('ddc44e4b5c3fead984cf43ee72cff63d',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"track","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.123}');
INSERT INTO "calls" VALUES('dfb5d4cd9042e96924f7b40d0fca3254',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"invoice","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.104}');
INSERT INTO "calls" VALUES('e1da70855e2bc229963006f865ec6b51',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"track","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.107}');
INSERT INTO "calls" VALUES('e64d0986f52b0e5e1513a8d840294a2d',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"invoice","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.116}');
INSERT INTO "calls" VALUES('e6796020ddec44628e1a4178161d8592',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"invoice","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.103}');
INSERT INTO "calls" VALUES('ef11b242ee7515fcea5a688af34f6ac4',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.102}');
INSERT INTO "calls" VALUES('f3407f3d3114fb9002eacba6e05ba18e',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"invoice","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.121}');
INSERT INTO "calls" VALUES('f4ca961d62c97a26429f1ece2ab74753',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"track","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.113}');
INSERT INTO "calls" VALUES('f558f14b6402cb546e507e7b883f0172',0,'acme',20813,1,140000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"answer","action":"reset","params":{},"reason":"It fits.","served_by":"scripted-1","tokens":120,"nano_usd":140000,"seconds":0.118}');
INSERT INTO "calls" VALUES('ffc7df00031a0cceb331e3f269a6e632',0,'acme',20813,0,2378000,'{"model":"m","model_id":"scripted","prompt":"8f74eb4974f7","round":1,"outcome":"lost","reason":"the proposer stopped before the answer came","tokens":1866,"nano_usd":2378000}');
CREATE TABLE cap_charges (
	cap_key TEXT NOT NULL, 
	at BIGINT NOT NULL, 
	dfid TEXT NOT NULL, 
	amount TEXT NOT NULL, 
	PRIMARY KEY (cap_key, at, dfid)
)
 WITHOUT ROWID

;
INSERT INTO "cap_charges" VALUES('42cc44bf421108895653d7edd1c5d764',1798281175602605,'80992eaa59052ac2ee123d97f4ef8c34','1');
CREATE TABLE cap_totals (
	cap_key TEXT NOT NULL, 
	total TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	used_at BIGINT NOT NULL, 
	PRIMARY KEY (cap_key)
)
 WITHOUT ROWID

;
INSERT INTO "cap_totals" VALUES('42cc44bf421108895653d7edd1c5d764','1','acme',1798281175602605);
CREATE TABLE flows (
	dfid TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	seen_at BIGINT NOT NULL, 
	turn INTEGER NOT NULL, 
	seq INTEGER NOT NULL, 
	status TEXT, 
	reason TEXT, 
	decided_by TEXT, 
	at BIGINT, 
	PRIMARY KEY (dfid)
)
 WITHOUT ROWID

;
INSERT INTO "flows" VALUES('018c210dfd8bfd95356137e665b2f374','acme','9d29867a9b2d9dd443f8773a81f7e0cb',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('0be2da693650e52b52cf47ec23b1e450','acme','9d29867a9b2d9dd443f8773a81f7e0cb',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('0cdd9b1dd25e03aa7d8e8c6e00148e62','acme','026ed009e05b2a967f1edda3464369ad',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('13bc9f27194aa8d2798c675e914527a7','acme','73d60e0d346d00c2c1560a06b0407bff',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('25c32e2ea91e4af681c31f7d17fdc878','acme','73d60e0d346d00c2c1560a06b0407bff',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('2b4b3287df1a6462396c032b3e55c0d8','acme','ab1e95453d54268ea47c9b0ccd45ba8d',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('2c98d5a9ad544b2ae6665d32c3fbb1c7','acme','1760b0243a721ed2422b5a5e8cdeae3d',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('31aef15f7d58a7126acef140b4729ab7','acme','055ab40be1a47ebe774796b57cbaf04f',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('328d6673ea95f3c202740b2602c6851e','acme','17d87301449485c485104cdf7002e22f',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('3451d55a7944b77618f718e11a8a3087','acme','9d29867a9b2d9dd443f8773a81f7e0cb',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('3748148cda702cb5116afaa4fca34716','acme','6e8a0bf14c005f0c7ed27117b8fbaa22',1798281172336908,3,1,'executed',NULL,'model',1798281173272878);
INSERT INTO "flows" VALUES('3f14a4abee5faa2c021fb0d21196a7c4','acme','72274bcce8259c7c2d69fc0d52638703',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('3f7bcc351f9b2367bb01bb0203cf1c5a','acme','45ae1fb680b08985647894335359887b',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('4057552144ede3c438cf1d05412458a6','acme','ab1e95453d54268ea47c9b0ccd45ba8d',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('4c879af70ce38c12235e94dd8f7b4f62','acme','b63899aa355a85b9babfa01630b08c62',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('51c14cc10ed82d29beebe95e7546a6f7','acme','c05d241ded209df706619a73ab49fe49',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('531c7741a6b4e73e3312903be7812676','acme','66c708ebaaa20104810e5f0a0f1dbecc',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('53b60a8af2db83deca88b00e9f8d77c0','acme','1760b0243a721ed2422b5a5e8cdeae3d',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('567503e7251e4ea20a5daf2391cc97e1','acme','45ae1fb680b08985647894335359887b',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('5d664552b9c98f401a87e355f4d84b6d','acme','055ab40be1a47ebe774796b57cbaf04f',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('62467eb8d65f91090f758ca3a2f5c540','acme','21ecd782bd1d07780e95a312753356a0',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('6699a33cf43503e1056ba1e9e74cb595','acme','6e8a0bf14c005f0c7ed27117b8fbaa22',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('67c2d0352dd3607eab23eba11063742b','acme','aefcc781781972c15387409fca8de5dc',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('6a52fd53ec2de56a0f177cd1b9cd9c1f','acme','026ed009e05b2a967f1edda3464369ad',1798281172336908,3,1,'executed',NULL,'model',1798281173272878);
INSERT INTO "flows" VALUES('6e8e3fb3d5c0b8716402d32fd9f680fc','acme','ca84cff66660444667d2d47c461b6bb9',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('708afcae47455c9006fa042ce778592b','acme','de60ca38b08c2254c94dd755520fd93a',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('729c99bf2905fdb3689f2891b6d8e2bf','acme','c7e19940e63b4c7d9585a19215b19eae',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('72c21040bc87d66e9e1bbd80b10412cd','acme','bc84b7ba92f2f064fd148ebe6b570993',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('79e644e89d82ccbb542493084e714334','acme','1760b0243a721ed2422b5a5e8cdeae3d',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('7c291c54f5df9cb025bc3ad5378a210f','acme','34ee6b2dca36c5c247e32722ff7877e2',1798281175475402,0,0,NULL,NULL,NULL,NULL);
INSERT INTO "flows" VALUES('7d930422e60e3b7e421c314350adbc22','acme','2c692c5b397f0eb2013bfdf9542d46b8',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('80992eaa59052ac2ee123d97f4ef8c34','acme','c312172d54fec67d8d9d80dfe63863bf',1798281175456760,2,0,NULL,NULL,NULL,NULL);
INSERT INTO "flows" VALUES('84d64852dd735baed7db2267ed829937','acme','3b44e7bee9ac337151cc731008cc286c',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('86391da775a10b344154c810efa148de','acme','2f58e5e70ab0ca450c67347c788313ce',1798281172336908,3,1,'executed',NULL,'model',1798281173272878);
INSERT INTO "flows" VALUES('87f96f78697713e78b32387fcd6b861c','acme','9d29867a9b2d9dd443f8773a81f7e0cb',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('914bc0a032cf902a15495509a6af6ca7','acme','449563101add7b50375568a3d7b520c0',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('93edb45b064589560a1e643b376bfd0c','acme','66c708ebaaa20104810e5f0a0f1dbecc',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('940e266ec39f1fec1b8bda07be88bef0','acme','0698f8cfa49b2853f0cbb5f338ab59ee',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('94851121e8b23b24df250485515bb0db','acme','72633a7478c24ef638de4a9fbc33acca',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('96e70f839822290cbc036674b75150ce','acme','f5d31fb47448f49a080349ad62f6f2c3',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('9a82c61a38b906245e139d48abf76b00','acme','6e8a0bf14c005f0c7ed27117b8fbaa22',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('9ae082ac78be3de03bae4f5c5ceba443','acme','925a8e8eab7cc75191ee737273659896',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('9af602ff1ce0dbb698a9d4dc183449d7','acme','f55fd26d08dd665ac45bbb85a2d8894a',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('9b6aaf751f77ef7a7b6b9f8fd73b3996','acme','2f58e5e70ab0ca450c67347c788313ce',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('9e97089d544cad3c054ede84e97415f7','acme','9d29867a9b2d9dd443f8773a81f7e0cb',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('9f9e7d71e8b34ae8b1f994db96aafb47','acme','6e8a0bf14c005f0c7ed27117b8fbaa22',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('9fdff1cccc2852d5f0854a83282687ab','acme','88d7c950651502e5d290abfcd1393b7f',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('a7f7d53ba89e2f384ab3baed6de8b44d','acme','f55fd26d08dd665ac45bbb85a2d8894a',1798281172336908,3,1,'executed',NULL,'model',1798281173272878);
INSERT INTO "flows" VALUES('ac35ab2dfa4642abd144102151002a2e','acme','f55fd26d08dd665ac45bbb85a2d8894a',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('aff88b4c92b46e599613fc287e94208a','acme','de60ca38b08c2254c94dd755520fd93a',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('b073faf834373524c5fcdd41fd4c17b3','acme','b63899aa355a85b9babfa01630b08c62',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('b209210597e790b14b96fc51d44849e2','acme','055ab40be1a47ebe774796b57cbaf04f',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('bdae21a766efade86367e87b22d747a5','acme','88d7c950651502e5d290abfcd1393b7f',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('bdbd08e066a3871a5a8e8842d83f9a18','acme','026ed009e05b2a967f1edda3464369ad',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('bf389a96df37095f5e7d5cdcbc243118','acme','f55fd26d08dd665ac45bbb85a2d8894a',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('c79028e60a49b633d2679362e92f82bd','acme','3b44e7bee9ac337151cc731008cc286c',1798281172336908,3,1,'executed',NULL,'model',1798281173272878);
INSERT INTO "flows" VALUES('c8cde987f293a37448b18667d28ed4aa','acme','9d29867a9b2d9dd443f8773a81f7e0cb',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('c9aec1c5921d08a7255edd8864854fb4','acme','fe5bb7d14f3d122a73ef97ecefe4708b',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('cb16f12795dd653b22ba4dc22f8a3f82','acme','f15598e5004da3462e270650b78aea05',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('d10a86db05bb95839d602db2ef9ff5a9','acme','1760b0243a721ed2422b5a5e8cdeae3d',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('d8f01b2fb9070b83e1c929f32cbe2879','acme','6b39986c9e506e2a1e2adb6b7fed9c45',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('da4d9654d88f33e4451df4304d39ea03','acme','2c692c5b397f0eb2013bfdf9542d46b8',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('dbf86d583d8f6e532dfb021a390c8a3a','acme','ab1e95453d54268ea47c9b0ccd45ba8d',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('ddc44e4b5c3fead984cf43ee72cff63d','acme','2c692c5b397f0eb2013bfdf9542d46b8',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('dfb5d4cd9042e96924f7b40d0fca3254','acme','45ae1fb680b08985647894335359887b',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('e1da70855e2bc229963006f865ec6b51','acme','17d87301449485c485104cdf7002e22f',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('e64d0986f52b0e5e1513a8d840294a2d','acme','b203849fac8dfffb02879ceaf7aae8e8',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('e6796020ddec44628e1a4178161d8592','acme','c7e19940e63b4c7d9585a19215b19eae',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('ef11b242ee7515fcea5a688af34f6ac4','acme','73d60e0d346d00c2c1560a06b0407bff',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('f3407f3d3114fb9002eacba6e05ba18e','acme','c7e19940e63b4c7d9585a19215b19eae',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('f4ca961d62c97a26429f1ece2ab74753','acme','6b64fd81d49ca1f402fd917efaec6407',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('f558f14b6402cb546e507e7b883f0172','acme','72274bcce8259c7c2d69fc0d52638703',1798281172336908,3,1,'executed',NULL,'model',1798281173570825);
INSERT INTO "flows" VALUES('f6d08e070d19ad6f8b8680285e6028b1','acme','852dfd293d39df6bb34c5e61dfba9631',1798281175474855,2,1,'executed',NULL,'rule',1798281175617172);
INSERT INTO "flows" VALUES('ffc7df00031a0cceb331e3f269a6e632','acme','6200c46996f58d83855579d509de701f',1798281175474163,1,0,NULL,NULL,NULL,NULL);
CREATE TABLE keys (
	id TEXT NOT NULL, 
	hash TEXT NOT NULL, 
	name TEXT NOT NULL, 
	role TEXT NOT NULL, 
	tenant TEXT, 
	created_at BIGINT NOT NULL, 
	revoked_at BIGINT, 
	PRIMARY KEY (id)
);
INSERT INTO "keys" VALUES('55d181fcbd6a','b4c39def62dca0a0219aef93be4a3fe0fcdd89e6224bc03b5a3c4bfc9b50d494','kept','publisher','acme',1798281175454705,NULL);
CREATE TABLE once_keys (
	once_key TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	dfid TEXT NOT NULL, 
	at BIGINT NOT NULL, 
	PRIMARY KEY (once_key)
)
 WITHOUT ROWID

;
CREATE TABLE overruns (
	tenant TEXT NOT NULL, 
	day INTEGER NOT NULL, 
	PRIMARY KEY (tenant)
);
CREATE TABLE releases (
	tenant TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	wave TEXT NOT NULL, 
	at BIGINT NOT NULL, 
	PRIMARY KEY (tenant, agent)
);
CREATE TABLE revisions (
	tenant TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	digest TEXT NOT NULL, 
	bundle BLOB NOT NULL, 
	applied_at BIGINT NOT NULL, applied_by TEXT, note TEXT, learned TEXT, 
	PRIMARY KEY (tenant, number)
);
INSERT INTO "revisions" VALUES('acme',1,'fe1e34b48166fecf4902897f2e5cf5ac',X'7B2274656E616E74223A2261636D65222C2266696C6573223A7B2274656E616E742E79616D6C223A226D6F64656C733A5C6E20206D3A5C6E202020206170695F6B65793A20736B2D746573745C6E20202020626173655F75726C3A20247B4D4F44454C7D5C6E202020206D6F64656C3A2073637269707465645C6E2020202070726F76696465723A206F70656E61695C6E202020207573645F7065725F6D696C6C696F6E3A207B696E7075743A20312C206F75747075743A20327D5C6E222C22737570706F72742E79616D6C223A22616374696F6E733A5C6E2020636F6C6C6563743A5C6E2020202072756E3A207B7365637265743A2077687365635F4D664B51397238474B59717254776A55504438494C505A496F324C614C6153772C20776562686F6F6B3A2027247B484F4F4B7D277D5C6E2020696E766F6963653A207B7D5C6E202072657365743A207B7D5C6E2020747261636B3A207B7D5C6E636170733A5C6E2D20616374696F6E733A205B636F6C6C6563745D5C6E202061745F6D6F73743A20315C6E20206E616D653A206461696C795C6E20207065723A2031645C6E6576656E743A5C6E202063656E74733A207B6F7074696F6E616C3A20747275652C20747970653A20696E74656765727D5C6E2020637573746F6D65723A207B747970653A20737472696E677D5C6E20206F726465723A207B6F7074696F6E616C3A20747275652C20747970653A20737472696E677D5C6E2020746578743A207B747970653A20737472696E677D5C6E68616E646C65733A205B6D6573736167655D5C6E6A7564676D656E743A5C6E20206D6F64656C733A205B6D5D5C6E202073616D706C65733A20315C6E72756C65733A5C6E2D20616374696F6E3A20636F6C6C6563745C6E20206E616D653A206C6F636B65725C6E2020736179733A5C6E20202020616E793A205B6C6F636B65725D5C6E227D2C22666F6C646572223A6E756C6C2C2276223A317D',1798281172319988,'local',NULL,'[]');
INSERT INTO "revisions" VALUES('acme',2,'fe1e34b48166fecf4902897f2e5cf5ac',X'7B2274656E616E74223A2261636D65222C2266696C6573223A7B2274656E616E742E79616D6C223A226D6F64656C733A5C6E20206D3A5C6E202020206170695F6B65793A20736B2D746573745C6E20202020626173655F75726C3A20247B4D4F44454C7D5C6E202020206D6F64656C3A2073637269707465645C6E2020202070726F76696465723A206F70656E61695C6E202020207573645F7065725F6D696C6C696F6E3A207B696E7075743A20312C206F75747075743A20327D5C6E222C22737570706F72742E79616D6C223A22616374696F6E733A5C6E2020636F6C6C6563743A5C6E2020202072756E3A207B7365637265743A2077687365635F4D664B51397238474B59717254776A55504438494C505A496F324C614C6153772C20776562686F6F6B3A2027247B484F4F4B7D277D5C6E2020696E766F6963653A207B7D5C6E202072657365743A207B7D5C6E2020747261636B3A207B7D5C6E636170733A5C6E2D20616374696F6E733A205B636F6C6C6563745D5C6E202061745F6D6F73743A20315C6E20206E616D653A206461696C795C6E20207065723A2031645C6E6576656E743A5C6E202063656E74733A207B6F7074696F6E616C3A20747275652C20747970653A20696E74656765727D5C6E2020637573746F6D65723A207B747970653A20737472696E677D5C6E20206F726465723A207B6F7074696F6E616C3A20747275652C20747970653A20737472696E677D5C6E2020746578743A207B747970653A20737472696E677D5C6E68616E646C65733A205B6D6573736167655D5C6E6A7564676D656E743A5C6E20206D6F64656C733A205B6D5D5C6E202073616D706C65733A20315C6E72756C65733A5C6E2D20616374696F6E3A20636F6C6C6563745C6E20206E616D653A206C6F636B65725C6E2020736179733A5C6E20202020616E793A205B6C6F636B65725D5C6E227D2C22666F6C646572223A6E756C6C2C2276223A317D',1798281175446674,'lead',NULL,'[{"name":"reset-6f058a","says":{"all":["my password"]},"when":null,"action":"reset","params":{},"agent":"support","state":"active"},{"name":"invoice-2413d1","says":{"all":["invoice"]},"when":null,"action":"invoice","params":{},"agent":"support","state":"active"},{"name":"track-598490","says":{"all":["parcel"]},"when":null,"action":"track","params":{},"agent":"support","state":"active"}]');
CREATE TABLE rules (
	id INTEGER NOT NULL, 
	tenant TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	name TEXT NOT NULL, 
	state TEXT NOT NULL, 
	changed_at BIGINT NOT NULL, 
	rule TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "rules" VALUES(1,'acme','support','reset-6f058a','active',1798281175446674,'{"name":"reset-6f058a","says":{"all":["my password"]},"when":null,"action":"reset","params":{},"min_precision":0.98,"support":27,"held_out":11,"precision":1.0,"precision_at_least":0.7411599827511859,"usd_saved":0.00378,"examples":[{"source":"86391da775a10b344154c810efa148de","text":"Hello, my password does not work?","action":"reset"},{"source":"a7f7d53ba89e2f384ab3baed6de8b44d","text":"Hi there, I forgot my password?","action":"reset"},{"source":"018c210dfd8bfd95356137e665b2f374","text":"Quick question, my password does not work?","action":"reset"}],"counter_examples":[],"tenant":"acme","agent":"support","state":"active","changed_at":"2026-12-26T10:32:55.446674Z","by":"lead","note":null,"revision":2,"was_demoted":false,"is_outgrown":false}');
INSERT INTO "rules" VALUES(2,'acme','support','invoice-2413d1','active',1798281175446674,'{"name":"invoice-2413d1","says":{"all":["invoice"]},"when":null,"action":"invoice","params":{},"min_precision":0.98,"support":26,"held_out":13,"precision":1.0,"precision_at_least":0.7718981569447083,"usd_saved":0.00364,"examples":[{"source":"6a52fd53ec2de56a0f177cd1b9cd9c1f","text":"Hi there, send me the invoice?","action":"invoice"},{"source":"c79028e60a49b633d2679362e92f82bd","text":"Dear shop, send me the invoice?","action":"invoice"},{"source":"2b4b3287df1a6462396c032b3e55c0d8","text":"Hello, I need an invoice?","action":"invoice"}],"counter_examples":[],"tenant":"acme","agent":"support","state":"active","changed_at":"2026-12-26T10:32:55.446674Z","by":"lead","note":null,"revision":2,"was_demoted":false,"is_outgrown":false}');
INSERT INTO "rules" VALUES(3,'acme','support','track-598490','active',1798281175446674,'{"name":"track-598490","says":{"all":["parcel"]},"when":null,"action":"track","params":{},"min_precision":0.98,"support":17,"held_out":10,"precision":1.0,"precision_at_least":0.7224598312333834,"usd_saved":0.00238,"examples":[{"source":"3748148cda702cb5116afaa4fca34716","text":"Hello, the parcel is not here?","action":"track"},{"source":"328d6673ea95f3c202740b2602c6851e","text":"Hi there, where is my parcel?","action":"track"},{"source":"51c14cc10ed82d29beebe95e7546a6f7","text":"Dear shop, has my parcel left yet?","action":"track"}],"counter_examples":[],"tenant":"acme","agent":"support","state":"active","changed_at":"2026-12-26T10:32:55.446674Z","by":"lead","note":null,"revision":2,"was_demoted":false,"is_outgrown":false}');
CREATE TABLE sessions (
	hash TEXT NOT NULL, 
	key_hash TEXT NOT NULL, 
	name TEXT NOT NULL, 
	expires_at BIGINT NOT NULL, 
	PRIMARY KEY (hash)
);
CREATE TABLE sources (
	tenant TEXT NOT NULL, 
	name TEXT NOT NULL, 
	topic TEXT NOT NULL, 
	attached_at BIGINT NOT NULL, 
	PRIMARY KEY (tenant, name)
);
CREATE TABLE spending (
	tenant TEXT NOT NULL, 
	day INTEGER NOT NULL, 
	nano_usd BIGINT NOT NULL, 
	alerted_limit BIGINT, 
	PRIMARY KEY (tenant, day)
);
INSERT INTO "spending" VALUES('acme',20813,9800000,NULL);
CREATE TABLE spot_checks (
	dfid TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	proposer TEXT NOT NULL, 
	action TEXT NOT NULL, 
	draw BIGINT NOT NULL, 
	is_offered BOOLEAN NOT NULL, 
	at BIGINT NOT NULL, 
	PRIMARY KEY (dfid)
);
CREATE TABLE verdicts (
	dfid TEXT NOT NULL, 
	slot TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	at BIGINT NOT NULL, 
	occasion TEXT NOT NULL, 
	verdict TEXT NOT NULL, 
	reviewer TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	seconds DOUBLE, 
	proposer TEXT, 
	action TEXT, 
	params TEXT, 
	note TEXT NOT NULL, 
	reversal TEXT, 
	PRIMARY KEY (dfid, slot)
);
CREATE TABLE waiting (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	queue TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	agent TEXT, 
	dfid TEXT, 
	since BIGINT NOT NULL, 
	due_at BIGINT, 
	owner TEXT, 
	body BLOB NOT NULL
, line TEXT, reason TEXT, action TEXT, cause TEXT, escalated_at BIGINT, rank DOUBLE);
INSERT INTO "waiting" VALUES(77,'action','acme','support','80992eaa59052ac2ee123d97f4ef8c34',1798281175476698,1798281205600107,'bd3f905271b44ce98bdcf1f2f300db42',X'0128B52FFD60A103E5140006EF8A34504BDA1C3093AEAAC622960419EB0D3F223691A6A95B9FD95B93BDCBA027E2B2ECCC8000F00558B33533DBFBA1E8989C99D9420F76007A008300FD40F3ECBA938FAF2DD16B2B79F6DA0E49A3052FA687C7DF097D6FC5F3E579F67ED8DA961EDFD4E39E1DC2BE45D1672F7EA2908528BA9EFD564A5195ED87CFDE92E4C7DF89A7BE677FFC849C79E6E2296E4D00302488649C4E1CD84CE4B9EE27F929AD5198FB354D6316195A926CA1F6AD68BD5081420DB76C1A079DF7DC838FEF5A5D9E1EC89EDDC1874866DEC4A31D70C27685A809567DCEAEC757DAB8159F5DC22D0902130745890F89CD31585EC3730DCB6BEFF137AAEAE31F8CB3CB8AB71257A6CE7E65471195BF926FC5476C29452B55AB7B76DD61200B832CEDCCC6CC6632132EB29D44990FBAE710F9F86B03951B150B3882231E7D904010F1C00C40D0204205832AC1010401A63609201C0313B26DA3E2F1B7AB6C7BD61C9A8BBF156D09BA67ADBDF8879CBAD64A4E549EFD823870A08015E0F1D6769D93CFEEA0B4C1E88AC7CF0972F453F9DE8A97208EE4D9F58521749AC7B8C9E0E9C0869BC3B32D733E5610E6267118BE9620CC2450BEB630601784EB7A44D06C6B997A4519B7E2AD4376439E4D5C0924AD25F0F2B388B31BF2B2B4E8A852C02E87D9976A29053CBE2F9DCE2ED116B8280EBE13F4F87EF8DA08E22AA1B4E5B5659910AED6928589B773A2B2A934E12A2AF1D993054E45BA391B4E44599486619A732F71184922E54B1EFF88209E8FA758DE7A106FFB0929205042310ADE03C40EEC6F46194205D2670D1DA438ED0160CBA1967594833BD0A00BBF8141E68623893C8648FC0E428CE89ADB39BAB333A87AB885A2E67415A146BF450323EA0717A9ACEDD450C8D2EC4ADE87343BB9BDD9767AF1928FB8B56664E2888713B30DC282102A3EA3','acme/support/collect',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "waiting" VALUES(78,'model','acme','support','ffc7df00031a0cceb331e3f269a6e632',1798281175481719,1798281205491610,'b4e8b06aff59474d98f1a5bfabf4ea2c',X'0128B52FFD60F000E50900D695452E6049DA1C30706C0846053C19C45B1BB47E93CBD6BBF5A6D664772A7FA1E078DD495BEF7EDA7DFF13C27C8BA244203A0036003700CCC0ABB313E1F73DE1E4BEFAF7B259E415DB2F2E455090D0DCE30795D716C7CC39041CE382CCADB51689C4653126B013E103CA1D3D1482830601DF53769EAE51BCBA80BA80A7B13013DF3703EE4B7BD8505E9D19582B3BDF33B4D0574F10BEB4E0ABB69F4F539B05D3AB377D2028AA01EDFB56007B36DF3303BB5E32B0573490F615DB4F1AF5D5F4852D84A5B20EA920C771242E91C9B13C457988B8567BDF7765A69157D3590CD303486EA8A1B10230248C15C6AB03096243C76045448D67C07B4F4D07C90D718C89EFB99F79F502EE310482381CC736B78B1178CDD098E1B5150C00362B1C60F01F18030D0677802C362C68931042349163389C506D902908A1E22A0A',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "waiting" VALUES(80,'outbox','',NULL,NULL,1798281175617172,1798281205617172,'bc94967bde4b4b728010fc6c9d1b9c69',X'0128B52FFD605103451100D6646B317049930EFCB9AAF4118C0692DDDEFF6FB7948DC8DEB429756B7237B1BF070E0EF8431E944DAD49FB84685B7E2AAB2AC50966005B005A008CC536DAED64AFDEF04D53E485E8D5575AFA7C3B75DB5757E02C9A45A3403C4F3A0AC93409144E82D324281CC679BE75C1F2D59F67D1835D35F9C929010040681C90C328F6811C0652400EE8A160CA6818B360166298E2B1445869A903762FE2682D7BD0804152B7C80BAF2A943C4B0A75BAFAD5194602623C094FF56D113EFFE068B0AB23DC8B7AE9B2915E385A187C6BE1C251A417888B221C35479C160192A5B017B62C5A5BE0F916692FBB6A2DBABC7BAC0BAFCEB6E35A877D9E636BF3D50308B63DED5A049EDF7EEE79A0C42221D176D1F30BD1E65316603728BCAABC59CFC3955E735C571FD076419D960704CFB7C3F629F95D303EBEFA429479A5E7777A68273F5978C520983CE3D8687ECBADE4F51593E7D67435DAB21795D6A2CB2FD3C5BAAE969B3EF26C59E1F232DCC9C25D0ADB2D642D8A2CA853C3322CE479DB24295F31545EE56C99757A9E998BCF714A9E256B23EBCA29349048283CAD90641B59ADD2B26C8B7061EBA0EE8186711EB81D1F54952F205022518A8A0FC6048F96EA79A14802FC83CF3961C2EE0032561043E954CED6993FC1B1AE7B948285D2E01CB39ED8204D68265700199F9E0988A57DC7A4A26483F8430346F66A2DE000685C168B2F262715A26B7F48139886537B4373DC18935B90757B7A232E1647A6BAC7F075C0246D438045C54D14',NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE watches (
	tenant TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	newest BIGINT NOT NULL, 
	owed_since BIGINT, 
	taken_since BIGINT, 
	recheck_at BIGINT, 
	not_before BIGINT NOT NULL, 
	slack BIGINT NOT NULL, 
	slack_used BIGINT NOT NULL, 
	seconds DOUBLE NOT NULL, 
	observations TEXT NOT NULL, 
	fault TEXT, curves TEXT, 
	PRIMARY KEY (tenant, agent)
);
CREATE TABLE watermarks (
	tenant TEXT NOT NULL, 
	part INTEGER NOT NULL, 
	at BIGINT NOT NULL, 
	PRIMARY KEY (tenant, part)
);
CREATE INDEX flows_by_age ON flows (seen_at);
CREATE INDEX waiting_due ON waiting (queue, tenant, due_at, id) WHERE due_at IS NOT NULL;
CREATE INDEX waiting_by_agent ON waiting (queue, tenant, agent);
CREATE INDEX waiting_by_dfid ON waiting (dfid) WHERE dfid IS NOT NULL;
CREATE INDEX calls_by_day ON calls (settled, day, tenant);
CREATE INDEX waiting_by_line ON waiting (line, due_at, id) WHERE line IS NOT NULL;
CREATE INDEX audit_by_time ON audit (at);
CREATE INDEX waiting_by_rank ON waiting (tenant, rank, escalated_at, id) WHERE rank IS NOT NULL;
CREATE UNIQUE INDEX keys_by_hash ON keys (hash);
CREATE INDEX verdicts_by_time ON verdicts (tenant, at);
CREATE UNIQUE INDEX rules_by_name ON rules (tenant, agent, name);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('waiting',80);
COMMIT;
